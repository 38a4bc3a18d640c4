"""`review`: its page in Chromium, and the folder that it writes."""

import shutil
from contextlib import contextmanager

import httpx
import numpy as np
import openpyxl
import pytest
import tifffile
from browsing import Server, chromium, downloaded, new_page, press
from helpers import folder_of, read_csv, settings
from playwright.sync_api import expect
from spots import spotted, tissue

from bench.cli.main import run
from bench.data.loading import read_dataset
from bench.runs.job import locked
from bench.serve.corrections import Corrections
from bench.serve.listening import on_loopback
from bench.serve.review_service import create_review_app
from bench.serve.reviewable import open_folder


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def predicted(detector_run, smears, tmp_path_factory):
    """Two patients: one with a JPEG and a PNG of one stem, and one with a file that is no photo."""
    root, photos = tmp_path_factory.mktemp("review"), sorted((folder_of(smears) / "images/test").glob("*.jpg"))
    for name, photo in zip(("=A/1.jpg", "=A/1.png", "B/1.jpg"), photos, strict=False):
        (root / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, root / "photos" / name)
    (root / "photos/B/0.jpg").write_text("no photo")
    assert run(["predict", f"run={detector_run}", f"source={root / 'photos'}", f"out={root / 'out'}"]) == 1
    return root


@pytest.fixture
def folder(predicted, tmp_path):
    return shutil.copytree(predicted / "out", tmp_path / "out")


def app_for(folder, token=None):
    return create_review_app(Corrections(folder / "corrections", open_folder(folder, None)), token)


def corrections_in(folder, *keys):
    return read_dataset(settings(f"dataset={folder / 'corrections'}", *keys))


@contextmanager
def client_of(app):
    with on_loopback(app) as address, httpx.Client(base_url=address, trust_env=False, timeout=30) as client:
        yield client


def answering(sample, at, label):
    """The request that gives this label to a photo's first cell."""
    first, *others = sample["photos"][at]["cells"]
    answered = first | {"label": label, "predicted": first.get("predicted", first["label"]), "review": "picked"}
    return {"revision": sample["revision"], "photos": {at: {"cells": [answered, *others]}}}


def test_answers_are_saved_through_an_outage_and_come_back(browser, folder, tmp_path):
    server = Server()
    server.start(app_for(folder, "first-token"))
    with new_page(browser) as page:
        page.goto(f"{server.address}/#token=first-token")
        expect(page.locator("#sample-list b")).to_have_text(["=A", "B"])
        press(page, "#sample-list a >> nth=1")
        expect(page.locator("#reasons")).to_contain_text("could not be read")
        press(page, "#one-by-one")
        expect(page.locator("#close-up image[href]")).to_be_attached()
        page.keyboard.press("0")
        expect(page.locator("#activity")).to_have_text("All answers are saved.")
        (sample,) = corrections_in(folder).samples
        found = [row for row in read_csv(folder / "detections.csv") if row["file"] == "B/1.jpg"]
        assert (sample.group, len(sample.boxes), len(sample.confirmed)) == ("B", len(found) - 1, 1)

        server.stop()
        page.keyboard.press("Enter")
        page.keyboard.press("Escape")
        expect(page.locator("#alerts")).to_contain_text("not saved yet")
        server.start(app_for(folder, "other-token"))
        page.goto(f"{server.address}/#token=other-token")
        expect(page.locator("#activity")).to_have_text("All answers are saved.")
        page.reload()
        press(page, "#other-samples a")
        expect(page.locator("#sample-list li").last).to_contain_text("2 cells reviewed")
        rows = list(openpyxl.load_workbook(downloaded(page, "#save-all", tmp_path))["Results"].values)
        assert [(row[0], row[-1]) for row in rows[1:]] == [("=A", 0), ("B", 2)]
    server.stop()


def test_a_slide_s_mitoses_are_reviewed_and_become_patches(bench, browser, spot_run, tmp_path):
    spots = [(400 + 40 * x, 400 + 80 * y) for x in range(4) for y in range(4)]
    pixels, scale = spotted(tissue((900, 900)), spots), {"resolution": (5e3, 5e3), "resolutionunit": "CENTIMETER"}
    tifffile.imwrite(slide := tmp_path / "a.tiff", pixels, tile=(256, 256), compression="zlib", **scale)
    keys = [f"run={spot_run}", "trust=true", "model_mpp=2", "qc=false"]
    bench("slide", *keys, f"source={slide}", f"out={tmp_path / 'out'}")
    with on_loopback(app_for(tmp_path / "out")) as address, new_page(browser) as page:
        page.goto(address)
        expect(page.locator("#headline")).to_have_text("Mitotic count 16, score 3")
        expect(page.locator("#status")).to_contain_text("Not settled")
        press(page, "#one-by-one")
        for key in ("0", "0", "Escape"):
            page.keyboard.press(key)
        expect(page.locator("#headline")).to_have_text("Mitotic count 14, score 2")
        expect(page.locator("#gallery h3").last).to_have_text("not a mitosis 2")
        press(page, "#undo")
        press(page, ".confirm")
        expect(page.locator("#status")).to_have_text("Settled")
        expect(page.locator("#headline")).to_have_text("Mitotic count 15, score 3")
    samples = corrections_in(tmp_path / "out", "dataset.tile_mpp=2").samples
    assert (len(samples), samples[0].image.mpp, samples[0].group) == (16, pytest.approx(2), "a.tiff")
    for sample in samples:
        patch = tifffile.imread(sample.image.path)
        middles = np.vstack([sample.confirmed, sample.boxes.xyxy]).reshape(-1, 2, 2).mean(axis=1).astype(int)
        assert len(middles) > 1
        assert all(patch[y, x].max() < 90 for x, y in middles)


def test_nothing_that_was_saved_or_edited_is_lost(folder, capsys):
    with client_of(app_for(folder)) as client:
        untouched = client.get("/samples/0").json()
        request = answering(untouched, 0, "not a cell")
        assert [client.post("/samples/0", json=request).status_code for _ in range(2)] == [200, 200]
        assert client.post("/samples/0", json=answering(untouched, 1, "plasma_cell")).status_code == 409

        (label,) = (folder / "corrections/labels/=A").iterdir()
        label.write_text("0 0.5 0.5 0.1 0.1\n")
        for at in (0, 1):
            assert client.post(
                "/samples/0", json=answering(client.get("/samples/0").json(), at, "plasma_cell")
            ).is_success
        assert next(label.parent.glob("*.edited-*")).read_text() == "0 0.5 0.5 0.1 0.1\n"
        assert "changed outside the review" in capsys.readouterr().err
        expected = [len(photo["cells"]) for photo in untouched["photos"]]
        assert [len(sample.boxes) for sample in corrections_in(folder).samples] == expected

        now = client.get("/samples/0").json()
        assert client.post("/samples/0", json=answering(now, 0, "another class")).status_code == 422
        assert client.post("/samples/0", json={"revision": now["revision"], "photos": {0: {}}}).status_code == 422
        assert {client.get(path).status_code for path in ("/samples/2", "/samples/-1", "/samples/0/2")} == {404}
        undone = {"revision": now["revision"], "photos": {1: untouched["photos"][1]}}
        assert client.post("/samples/0", json=undone).is_success
    (folder / "corrections/reviewed.csv").unlink()  # as after a crash
    app_for(folder)
    assert [len(sample.confirmed) for sample in corrections_in(folder).samples] == [1]


def test_the_command_keeps_to_this_computer_and_names_what_is_wrong(bench, folder, predicted, tmp_path, monkeypatch):
    seen = {}

    class Probe:
        def __init__(self, app):
            self.app = app

        def run(self, listeners):
            seen["host"] = listeners[0].getsockname()[0]
            with client_of(self.app) as client:
                seen["refusals"] = {client.get(path).status_code for path in ("/samples", "/samples/0/0")}

    monkeypatch.setattr("bench.cli.review.server_for", Probe)
    printed = bench("review", f"source={folder}", "port=0")
    assert seen == {"host": "127.0.0.1", "refusals": {401}}
    assert "/#token=" in printed
    with locked(folder / "corrections", ""):
        assert "being reviewed already" in bench("review", f"source={folder}", fails=True)
    assert "holds no count" in bench("review", f"source={tmp_path}", fails=True)

    moved = (predicted / "photos").rename(tmp_path / "moved")
    try:
        assert "originals=" in bench("review", f"source={folder}", fails=True)
        bench("review", f"source={folder}", f"originals={moved}", "port=0")
    finally:
        moved.rename(predicted / "photos")
