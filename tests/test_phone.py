"""The page of `serve`, in Chromium. Most tests put known cells in place of the model's, to know what is right."""

import json
import threading
import zipfile

import numpy as np
import openpyxl
import pillow_heif
import pytest
from browsing import PHONE, Server, chromium, downloaded, new_page, press, tap
from helpers import folder_of, settings, texture, write_image
from PIL import Image
from playwright.sync_api import expect

import bench as cellbench
from bench.clinical.counts import Cell
from bench.data.labelled_photos import Label, LabelledPhoto, dataset_files
from bench.data.loading import read_dataset
from bench.serve.guard import ServerLimits
from bench.serve.service import create_app

PLASMA, OTHER = "plasma_cell", "non_plasma_cell"
SIZE = (400, 240)


def grid_of_cells(photo, _name=""):
    """Sixty, row by row, and every third a plasma cell."""
    side = photo.size[0] / 10
    corners = [(at % 10 * side, at // 10 * side) for at in range(60)]
    return [
        Cell(OTHER if at % 3 else PLASMA, 0.5 + at / 200, (x, y, x + 0.8 * side, y + 0.8 * side))
        for at, (x, y) in enumerate(corners)
    ]


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def known(detector_run):
    model = cellbench.load(detector_run, qc=False)
    model.find_cells = grid_of_cells
    return model


@pytest.fixture
def server(known):
    own = Server()
    own.start(create_app(known))
    yield own
    own.stop()


@pytest.fixture
def page(browser, server):
    with new_page(browser, **PHONE) as opened:
        opened.on("dialog", lambda dialog: dialog.accept())
        opened.goto(server.address)
        expect(opened.locator("#headline")).to_have_text("No photos yet")
        yield opened


@pytest.fixture
def photos(tmp_path):
    return [write_image(tmp_path / f"p{number}.jpg", number, SIZE) for number in range(4)]


def shows(page, plasma, other):
    expect(page.locator("#legend span")).to_have_text([f"{PLASMA} {plasma}", f"{OTHER} {other}"])
    expect(page.locator("#count")).to_have_attribute("aria-busy", "false")


def tap_photo(page, x, y, **options):
    picture = page.locator(".card svg").first
    scale = picture.bounding_box()["width"] / SIZE[0]
    tap(page, picture, position={"x": x * scale, "y": y * scale}, **options)


def record_in(file):
    return json.loads(zipfile.ZipFile(file).read("count.json"))


def test_a_count_is_reviewed_until_it_is_settled_and_printed_on_one_page(page, photos, tmp_path):
    page.fill("#name", "=007")
    page.set_input_files("#pick", [*photos, photos[0]])
    shows(page, 80, 160)
    expect(page.locator(".state").first).to_contain_text("p0 (2).jpg: a copy of p0.jpg")
    expect(page.locator("#status")).to_contain_text("Not settled")

    press(page, "[data-view=review]")
    press(page, "#one-by-one")
    for key in ("Enter", "0", "z", "Enter", "Escape"):
        page.keyboard.press(key)
    expect(page.locator(".tile.answered")).to_have_count(2)
    shows(page, 80, 160)
    expect(page.locator("#whole-photo")).to_be_empty()  # not in the middle of a round
    page.reload()
    press(page, "[data-view=review]")
    expect(page.locator("#whole-photo .swatch")).to_have_text([f"{PLASMA} 20", f"{OTHER} 40"])

    press(page, "[data-view=photos]")
    for number in range(4):
        press(page, f"#cards .is_checked >> nth={number}")
    expect(page.locator("#status")).to_have_text("Settled")
    expect(page.locator("#headline")).not_to_be_in_viewport()
    expect(page.locator("#verdict")).to_have_text("✓ Settled")
    expect(page.locator("#verdict")).to_be_in_viewport(ratio=1)
    press(page, "[data-view=result]")
    for button in ("#download", "#reset"):
        expect(page.locator(button)).to_be_in_viewport(ratio=1)
    sheet = openpyxl.load_workbook(downloaded(page, "#spreadsheet", tmp_path))["Result"]
    rows = {row[0].value: row for row in sheet.iter_rows()}
    assert (rows["Sample"][1].value, rows["Sample"][1].data_type, rows["Status"][1].value) == ("=007", "s", "Settled")
    assert [cell.value for cell in rows["Plasma cells, of all nucleated"][1:3]] == [80, 33.33]
    assert page.pdf(format="A4").count(b"/Type /Page\n") == 1


def test_cells_that_a_person_picks_are_no_fair_sample_until_the_rest_are_confirmed(page, photos, tmp_path):
    def reviews():
        record = record_in(downloaded(page, "#download", tmp_path))
        return [cell["review"] for cell in record["photos"][0]["cells"] if "review" in cell]

    page.set_input_files("#pick", photos[0])
    shows(page, 20, 40)
    press(page, "[data-view=review]")
    offered = page.locator("#gallery section").first.locator(".now .tile").count()
    press(page, ".now .tile")
    page.keyboard.press("0")
    assert reviews() == ["picked"]
    press(page, "[data-view=review]")
    press(page, ".confirm")
    assert reviews() == ["asked"] * offered


def test_the_download_is_a_dataset_with_the_corrections(page, photos, tmp_path):
    page.fill("#name", 'Zoë/"1"')
    page.set_input_files("#pick", photos[:3])
    shows(page, 60, 120)
    tap_photo(page, 16, 16, click_count=2)
    expect(page.locator("#choices .primary")).to_contain_text(PLASMA)
    page.keyboard.press("0")
    tap_photo(page, 56, 16)
    page.keyboard.press("1")
    tap_photo(page, 110, 25)
    press(page, "#another")
    page.keyboard.press("2")
    press(page, ".is_checked >> nth=1")
    shows(page, 60, 120)

    file = downloaded(page, "#download", tmp_path)
    assert file.name.startswith("Zoë-1_20")
    checked, partly = read_dataset(settings(f"dataset={file}")).samples
    assert (checked.confirmed, len(checked.boxes), partly.group) == (None, 60, 'Zoë/"1"')
    assert partly.image.path.read_bytes() == photos[2].read_bytes()
    added = (94, 9, 126, 41)
    np.testing.assert_allclose(partly.confirmed, [(0, 0, 32, 32), (40, 0, 72, 32), added], atol=2)
    np.testing.assert_allclose(partly.boxes.xyxy[[0, 1, -1]], [(40, 0, 72, 32), (80, 0, 112, 32), added], atol=2)
    assert partly.boxes.classes[[0, 1, -1]].tolist() == [0, 1, 1]


def test_the_page_writes_labels_as_predict_does_and_within_the_photo(page):
    size = (641, 479)
    points = np.random.default_rng(0).uniform(5, 470, (100, 2)).round(1).tolist()
    boxes = [box for point in points for box in ([0, 0, *point], [*point, *size])]
    write = """async (photo) => {
      const {datasetFiles} = await import("./static/dataset.js"), photos = [photo], model = {classes: ["a"]};
      const files = await datasetFiles({model, sample: {name: ""}, photos, originals: photos, file() {}});
      return Object.entries(files).find(([path]) => path.startsWith("labels/"))[1];
    }"""
    cells = [{"label": "a", "box": box} for box in boxes]
    by_python = dict(dataset_files(["a"], [LabelledPhoto("1.jpg", None, size, [Label("a", box) for box in boxes])]))
    for text in (
        page.evaluate(write, {"name": "1.jpg", "size": size, "cells": cells}),
        by_python["labels/1.txt"].decode(),
    ):
        _, middle, sides = np.hsplit(np.loadtxt(text.splitlines()), [1, 3])
        corners = np.hstack([middle - sides / 2, middle + sides / 2])
        np.testing.assert_allclose(corners * (*size, *size), boxes, atol=0.01)
        assert 0 <= corners.min() < corners.max() <= 1


def test_a_double_tap_counts_once_and_can_be_undone(page, photos):
    page.set_input_files("#pick", photos[:3])
    shows(page, 60, 120)
    page.locator(".dropped").first.dblclick()
    shows(page, 40, 80)
    press(page, "#undo")
    shows(page, 60, 120)
    expect(page.locator("#undo")).to_be_disabled()


def test_it_works_on_while_the_server_is_away(page, server, known, photos, tmp_path):
    page.set_input_files("#pick", photos[0])
    shows(page, 20, 40)
    server.stop()
    tap_photo(page, 16, 16)
    page.keyboard.press("0")
    page.set_input_files("#pick", photos[1])
    shows(page, 19, 40)
    expect(page.locator("#alerts")).to_contain_text("No connection")
    expect(page.locator("#status")).to_contain_text("No result")
    record = record_in(downloaded(page, "#download", tmp_path))
    assert (record["summary"], record["note"][:9]) == (None, "No result")
    assert [photo["counted"] for photo in record["photos"]] == [True, False]

    press(page, "#reset")
    expect(page.locator("#answer")).not_to_contain_text("Plasma cells")
    page.set_input_files("#pick", photos[2])
    server.start(create_app(known))
    shows(page, 20, 40)
    expect(page.locator("#alerts")).to_be_empty()


def test_a_photo_that_fails_or_hangs_holds_up_no_other(page, known, photos, monkeypatch):
    fails, hangs = (write_image(photos[0].with_name(f"{width}.jpg"), width, (width, 240)) for width in (300, 350))
    arrived, mended = threading.Event(), threading.Event()

    def find(photo, name):
        if photo.size[0] == 350:
            arrived.set()
            mended.wait(60)
        assert mended.is_set() or photo.size[0] != 300, "a fault in the model"
        return grid_of_cells(photo)

    monkeypatch.setattr(known, "find_cells", find)
    page.clock.install()
    page.set_input_files("#pick", [fails, photos[0]])
    shows(page, 20, 40)
    expect(page.locator("#alerts")).to_contain_text("The server failed (error 500)")
    expect(page.locator("#reasons")).to_contain_text("not been counted yet")
    page.set_input_files("#pick", hangs)
    assert arrived.wait(30)
    expect(page.locator("#activity")).to_have_text("2 photos waiting for the server")
    expect(page.locator("#answer")).not_to_contain_text("could not be read")
    page.clock.fast_forward(61_000)
    expect(page.locator("#alerts")).to_contain_text("doesn't answer")
    mended.set()
    page.clock.fast_forward(11_000)
    shows(page, 60, 120)


def test_photos_outlive_a_reload_and_never_pass_to_the_next_sample(page, tmp_path):
    large = [write_image(tmp_path / f"{number}.jpg", number, (2400, 1440)) for number in range(4)]
    page.set_input_files("#pick", large[:2])
    expect(page.locator("#activity")).to_contain_text("photo")
    page.reload()
    page.set_input_files("#pick", large[2])
    expect(page.locator("#activity")).not_to_contain_text("Storing")
    large[2].unlink()  # as a camera's file goes
    shows(page, 60, 120)
    first = record_in(downloaded(page, "#download", tmp_path))["photos"][0]
    assert first["size"] == [2400, 1440]
    assert first["cells"][1]["box"] == pytest.approx([240, 0, 432, 192], abs=0.5)  # the shrunk photo has whole pixels

    page.set_input_files("#pick", large[3])
    page.evaluate("document.getElementById('reset').click()")
    page.set_input_files("#pick", write_image(tmp_path / "next.jpg", 9, SIZE))
    shows(page, 20, 40)
    page.reload()
    expect(page.locator(".state")).to_have_text(["next.jpg: 60 cells"])


def test_another_model_counts_again_and_keeps_the_answers(page, server, detector_run, photos):
    page.set_input_files("#pick", photos[0])
    shows(page, 20, 40)
    for x in (16, 56):
        tap_photo(page, x, 16)
        page.keyboard.press("2" if x == 16 else "1")
    other = cellbench.load(detector_run, qc=False, threshold=0.9)
    other.find_cells = lambda photo, name: grid_of_cells(photo)[1:30]
    server.start(create_app(other))
    page.set_input_files("#pick", photos[1])
    shows(page, 10 + 9, 20 + 20)
    expect(page.locator(".card").last.locator("rect.answered")).to_have_count(2)


def test_every_photo_is_shown_or_refused_with_its_cause(page, server, known, tmp_path):
    server.start(create_app(known, limits=ServerLimits(megabytes=1)))
    pillow_heif.from_pillow(texture(1, SIZE)).save(tmp_path / "a.heic")
    write_image(tmp_path / "b.tif", 2, SIZE)
    (tmp_path / "<b>.jpg").write_text("no photo")
    (tmp_path / "large.jpg").write_bytes(bytes(8 * 2**20))
    page.set_input_files("#pick", [tmp_path / name for name in ("<b>.jpg", "large.jpg", "a.heic", "b.tif")])
    shows(page, 40, 80)
    expect(page.locator(".state")).to_contain_text(["60 cells", "60 cells", "limit of 1 MB", "<b>.jpg: not counted"])
    for picture in page.locator(".card svg").all():
        picture.scroll_into_view_if_needed()
        expect(picture.locator("image[href]")).to_be_attached()
        decode = "node => Object.assign(new Image(), {src: node.href.baseVal}).decode().then(() => true)"
        assert picture.locator("image").evaluate(decode)


def test_a_warning_comes_first_and_whole(page, server, detector_run, smears, tmp_path):
    model, files = cellbench.load(detector_run), []
    for photo in sorted((folder_of(smears) / "images/test").glob("*.jpg"))[:4]:
        files.append(tmp_path / f"{'long' * 40}{photo.name}")
        Image.fromarray(np.roll(Image.open(photo), -1, axis=2)).save(files[-1])
    server.start(create_app(model, "secret-token"))
    page.goto(f"{server.address}/#token=secret-token")
    page.set_input_files("#pick", files)
    shows(page, *model.predict(files).patients["all"].counts.values())
    assert "secret" not in page.url
    warning = page.locator("#alerts .warning")
    expect(warning).to_contain_text("Don't rely on this count")
    server.stop()
    press(page, ".dropped")
    press(page, "[data-view=result]")
    for width, height in ((390, 720), (667, 320), (375, 553)):
        page.set_viewport_size({"width": width, "height": height})
        for alert in (warning, page.locator("#alerts .problem").first):
            expect(alert).to_be_in_viewport(ratio=1)
    page.add_style_tag(content="html { font-size: 200% }")
    for view in ("review", "result", "photos"):
        press(page, f"[data-view={view}]")
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        assert warning.evaluate("node => node.offsetTop < 20 && node.scrollHeight === node.clientHeight")


def test_a_count_that_version_0_2_left_in_the_browser_goes_on(browser, server, photos):
    cell = {"label": OTHER, "predicted": PLASMA, "score": 0.5, "box": [0, 0, 32, 32]}
    store = """([bytes, cell]) => new Promise((done) => {
      const opening = indexedDB.open("cellbench", 1), blob = new Blob([new Uint8Array(bytes)], {type: "image/jpeg"});
      const photo = {id: "9-1-2", name: "old.jpg", added: 1, blob, scale: 1, size: [400, 240], cells: [cell]};
      opening.onupgradeneeded = () => opening.result.createObjectStore("photos", {keyPath: "id"}).put(photo);
      opening.onsuccess = () => done(opening.result.close());
    })"""
    with new_page(browser, **PHONE) as page:
        page.goto(f"{server.address}/docs")
        page.evaluate(store, [list(photos[0].read_bytes()), cell])
        page.goto(server.address)
        shows(page, 19, 41)


def test_a_classifier_s_photos_are_one_cell_each(page, server, svm_run, cells, tmp_path):
    model = cellbench.load(svm_run)
    server.start(create_app(model))
    page.set_input_files("#pick", sorted((folder_of(cells) / "small").glob("*.png"))[:2])
    expect(page.locator(".card svg")).to_have_count(2)
    tap(page, page.locator(".card svg").first)
    page.keyboard.press(str(model.classes.index("lobed") + 1))
    dataset = read_dataset(settings(f"dataset={downloaded(page, '#download', tmp_path)}"))
    assert [dataset.classes[sample.label] for sample in dataset.samples] == ["lobed"]
