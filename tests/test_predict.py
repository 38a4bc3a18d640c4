import re
import shutil
import subprocess
import sys

import numpy as np
import pillow_heif
import pytest
from helpers import folder_of, read, read_csv, read_json, write, write_image
from PIL import Image
from pycocotools.coco import COCO
from scipy.stats import binomtest

import bench as cellbench
from bench.runs.folder import RunFolder
from bench.scoring.marrow import PlasmaShare
from bench.scoring.matching import one_per_cell

AUTHORS = [(77, 118), (82, 122), (76, 124), (71, 99), (70, 108), (18, 197), (26, 208), (15, 238), (15, 208), (14, 197)]


@pytest.fixture
def photos(smears):
    return sorted((folder_of(smears) / "images/test").glob("*.jpg"))


@pytest.fixture
def patients(photos, tmp_path):
    for at, photo in enumerate(photos[:6]):
        write(tmp_path / "in" / ("=Ana, (2)" if at < 3 else "patient 10/images") / photo.name, photo.read_bytes())
    return tmp_path / "in"


def test_the_authors_counts_give_their_table_and_their_wrong_call_is_unsettled():
    shares = [PlasmaShare.of(*counts) for counts in AUTHORS]
    assert [round(each.share, 3) for each in shares] == [
        0.395,
        0.402,
        0.38,
        0.418,
        0.393,
        0.084,
        0.111,
        0.059,
        0.067,
        0.066,
    ]
    assert [at for at, each in enumerate(shares, start=1) if each.call == "diseased"] == [1, 2, 3, 4, 5, 7]
    assert [at for at, each in enumerate(shares, start=1) if each.settled] == [2, 3, 8]
    assert shares[6].doubts == ["the interval spans 10%"]
    assert shares[6].interval == pytest.approx(binomtest(26, 234).proportion_ci(method="wilson"))
    assert [PlasmaShare.of(*counts).call for counts in ((30, 270), (29, 271), (0, 0))] == ["diseased", "normal", None]
    assert not PlasmaShare.of(82, 122).doubted(["a photo could not be read"]).settled


@pytest.mark.parametrize("engine", ["openvino", "torch"])
def test_predictions_are_those_that_the_run_was_scored_on(detector_run, photos, engine):
    model, stored = (
        cellbench.load(detector_run, engine=engine, precision=32),
        RunFolder(detector_run).read_predictions()["test"],
    )
    results = model.predict(photos)
    assert sum(results.patients["all"].counts.values()) > 30
    for photo, result in zip(photos, results.photos, strict=True):
        expected = stored.images[f"images/test/{photo.name}"]
        expected = expected.where(expected.scores >= model.threshold)
        expected = expected.where(one_per_cell(expected))
        np.testing.assert_allclose(np.reshape([cell.box for cell in result.cells], (-1, 4)), expected.xyxy, atol=0.11)
        np.testing.assert_allclose([cell.score for cell in result.cells], expected.scores, atol=1e-4)


def test_arrays_bytes_heic_and_turned_photos_give_the_same_cells(detector_run, photos, tmp_path):
    image, exif = Image.open(photos[0]).resize((160, 120)), Image.Exif()
    exif[274] = 6
    image.save(tmp_path / "a.png")
    image.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    pillow_heif.from_pillow(image).save(tmp_path / "a.HEIC", quality=-1, chroma=444, matrix_coefficients=0)
    given = [
        tmp_path / "a.png",
        np.asarray(image),
        (tmp_path / "a.png").read_bytes(),
        tmp_path / "turned.png",
        str(tmp_path / "a.HEIC"),
    ]
    first, *others, wrong = cellbench.load(detector_run).predict([*given, np.zeros((3, 9, 9))]).photos
    assert first.cells
    assert [each.cells for each in others] == [first.cells] * 4
    assert "uint8 RGB" in wrong.error


def test_a_folder_of_patients(bench, detector_run, patients, tmp_path):
    out = patients / "results"
    for _ in range(2):  # the second time, its own overlays lie in the source
        printed = bench("predict", f"run={detector_run}", f"source={patients}", f"out={out}")
    cells, summary = read_csv(out / "detections.csv"), read_json(out / "summary.json")["patients"]
    assert list(cells[0]) == ["file", "class", "score", "x1", "y1", "x2", "y2"]
    assert [row["patient"] for row in read_csv(out / "patients.csv")] == ["'=Ana, (2)", "patient 10"]
    own = [row["class"] for row in cells if row["file"].startswith("patient 10/images/")]
    assert summary["patient 10"]["marrow"]["raw_share"] == own.count("plasma_cell") / len(own)
    assert sum(int(row["plasma_cell"]) + int(row["non_plasma_cell"]) for row in read_csv(out / "counts.csv")) == len(
        cells
    )
    assert len(list((out / "overlays").rglob("*.jpg"))) == 6
    page = (out / "report.html").read_text()
    for text in ("research software, not a diagnosis", "fewer than 200 cells", "count more cells"):
        assert text in page
        assert text in printed
    for gallery in (galleries := page.split("<h2>patient 10")[1].split("<h3>")[1:]):
        shown = re.findall(r"<figcaption>(\S+)\npatient 10/images/.*\nx \d+, y \d+", gallery)
        assert (len(shown), shown) == (own.count(gallery.partition(":")[0]), sorted(shown))
    assert len(galleries) == len(set(own))


def test_an_unreadable_photo_is_named_and_the_rest_are_kept(bench, detector_run, patients, photos, tmp_path):
    write(patients / "patient 10/cut.jpg", photos[0].read_bytes()[:3000])
    write(patients / "patient 10/raw.DNG", b"raw")
    printed = bench("predict", f"run={detector_run}", f"source={patients}", f"out={tmp_path / 'out'}", fails=True)
    assert "2 photos could not be read: patient 10/cut.jpg, patient 10/raw.DNG" in printed
    summary = read_json(tmp_path / "out/summary.json")["patients"]
    assert [each["complete"] for each in summary.values()] == [True, False]
    assert "a photo could not be read" in summary["patient 10"]["marrow"]["doubts"]
    assert len({row["file"] for row in read_csv(tmp_path / "out/detections.csv")}) == 6


def test_labels_load_again_and_are_never_overwritten(bench, detector_run, photos, tmp_path):
    for photo in photos[:3]:
        write(tmp_path / "yolo/images" / photo.name, photo.read_bytes())
    command = ["predict", f"run={detector_run}", f"source={tmp_path / 'yolo/images'}", "overlays=false"]
    for kind in ("yolo", "coco"):
        bench(*command, f"labels={kind}", f"out={tmp_path / kind}")
    corners = np.array(
        [[float(row[key]) for key in ("x1", "y1", "x2", "y2")] for row in read_csv(tmp_path / "coco/detections.csv")]
    )
    np.testing.assert_allclose(
        np.vstack([each.boxes.xyxy for each in read("yolo", tmp_path / "yolo").samples]), corners, atol=0.01
    )
    boxes = np.array([each["bbox"] for each in COCO(tmp_path / "coco/labels/annotations.json").anns.values()])
    np.testing.assert_allclose(boxes[:, :2] + boxes[:, 2:], corners[:, 2:], atol=0.01)
    corrected = write(tmp_path / "yolo/labels" / f"{photos[0].stem}.txt", "0 0.5 0.5 0.1 0.1\n")
    assert corrected.name in bench(*command, "labels=yolo", f"out={tmp_path / 'yolo'}", fails=True)
    assert corrected.read_text() == "0 0.5 0.5 0.1 0.1\n"
    write(tmp_path / "mine/counts.csv", "my own")
    assert "would be overwritten" in bench(*command, f"out={tmp_path / 'mine'}", fails=True)


@pytest.mark.parametrize("kind", ["yolo", "coco", "csv"])
def test_a_folder_of_labels_is_a_dataset_as_it_stands(bench, detector_run, svm_run, patients, tmp_path, kind):
    run, out = svm_run if kind == "csv" else detector_run, tmp_path / "out"
    bench("predict", f"run={run}", f"source={patients}", f"labels={kind}", "qc=false", f"out={out}")
    write(out / "reviewed.csv", (out / "reviewed.csv").read_text().replace(",no,", ",yes,", 4))
    printed = bench("audit", f"dataset={out}", f"out={tmp_path / 'audit'}")
    (split,) = read_json(tmp_path / "audit/audit.json")["splits"].values()
    counted = read_csv(out / "counts.csv")[:4]
    assert (split["images"], split["patients"]) == (4, 2)
    assert split["cells"] == {name: sum(int(row[name]) for row in counted) for name in split["cells"]}
    assert "2 photos that nobody reviewed left out" in printed


def test_one_photo_from_a_cold_start_needs_no_torch_and_no_telemetry(detector_run, photos, tmp_path):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "bench",
        "predict",
        f"run={detector_run}",
        f"source={photos[0]}",
        f"out={tmp_path}",
    ]
    imported = {
        line.rpartition("| ")[2].strip()
        for line in subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    }
    assert "openvino" in imported
    assert not imported & {"torch", "matplotlib", "openvino_telemetry"}


def test_a_run_with_no_graph_or_a_stale_one_still_predicts_from_its_weights(detector_run, photos, tmp_path):
    """A run from 0.1.0 has neither a graph nor a quality reference."""
    expected, run = (
        cellbench.load(detector_run).predict(photos[0]).photos[0].cells,
        shutil.copytree(detector_run, tmp_path / "old"),
    )
    (run / "reference.json").unlink()
    (run / "model.onnx").write_bytes(b"not a graph")
    results = cellbench.load(run).predict(photos[0])
    assert (results.photos[0].cells, results.patients["all"].quality) == (expected, None)


def test_a_classifier_names_whole_images_or_a_detectors_cells(bench, detector_run, svm_run, cells, photos, tmp_path):
    bench("predict", f"run={svm_run}", f"source={folder_of(cells) / 'lobed'}", f"out={tmp_path / 'a'}")
    assert [row["class"] for row in read_csv(tmp_path / "a/classes.csv")] == ["lobed"] * 16
    both = ["predict", f"run=[{svm_run},{detector_run}]", f"source={photos[0].parent}", f"out={tmp_path / 'b'}"]
    assert "leukocyte_class=" in bench(*both, fails=True)
    assert "Differential" in bench(*both, "leukocyte_class=non plasma cell")
    shares = read_json(tmp_path / "b/summary.json")["patients"]["test"]["differential"]
    assert read_json(tmp_path / "b/summary.json")["patients"]["test"]["quality"]["nearest"] == "folders"
    assert "rely on this count" in (tmp_path / "b/report.html").read_text()  # the detector's own check passes
    alone = cellbench.load(detector_run).predict(photos).patients["all"].counts
    assert (list(shares), sum(each["count"] for each in shares.values())) == (
        ["large", "lobed", "small", "plasma_cell"],
        sum(alone.values()),
    )


def test_another_preparation_is_pointed_out_beside_the_result(bench, detector_run, photos, tmp_path):
    for photo in photos:
        write_image(tmp_path / "in/own" / photo.name).write_bytes(photo.read_bytes())
        Image.fromarray(np.asarray(Image.open(photo))[..., [1, 0, 2]]).save(
            write_image(tmp_path / "in/green" / photo.name)
        )
    printed = bench("predict", f"run={detector_run}", f"source={tmp_path / 'in'}", f"out={tmp_path / 'out'}")
    assert [row["preparation"] for row in read_csv(tmp_path / "out/patients.csv")] == ["outside", "accepted"]
    assert re.match(r"\s*Plasma cells\ngreen: Don't rely on this count: the photos are .*greener", printed)


def test_a_marrow_run_reports_each_patient(detector_run):
    test = read_json(detector_run / "metrics.json")["test"]
    assert sum(each["cells"] for each in test["per_patient"].values()) == test["cells"]
    assert all(
        each["ratio_error"] == each["predicted_ratio"] - each["true_ratio"] for each in test["per_patient"].values()
    )
    assert "Ratio error" in (detector_run / "report.html").read_text()


def test_a_ready_model_is_taken_wherever_a_run_is(bench, svm_run, cells, tmp_path, monkeypatch):
    write(shutil.copytree(svm_run, tmp_path / "ready/cells") / "README.md", "# zoo:cells\n\nThree drawn cells.\n")
    for module in ("ready", "folder"):
        monkeypatch.setattr(f"bench.runs.{module}.READY", tmp_path / "ready")
    source = folder_of(cells) / "lobed"
    for command in (["predict", f"source={source}"], ["predict", "run=zoo:other", f"source={source}"]):
        printed = bench(*command, fails=True)
        assert all(text in printed for text in ("run=zoo:cells", "Three drawn cells.", "dataset=pcmmd"))
    bench("predict", "run=zoo:cells", f"source={source}", f"out={tmp_path / 'out'}")
    assert "zoo:cells" in (tmp_path / "out/report.html").read_text()
    assert cellbench.load("zoo:cells").classes == ["large", "lobed", "small"]
    assert "accepted" in bench("qc", "references=zoo:cells", f"source={folder_of(cells)}").lower()
