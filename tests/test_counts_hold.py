"""A count doesn't depend on the lamp, the eyepiece or the files, and is settled only if nothing speaks against it."""

import io
import shutil

import numpy as np
import pillow_heif
import pytest
from helpers import folder_of, read_csv, read_json, write
from PIL import Image
from robustness import cells_in_circle, through_eyepiece, under_lamp

import bench as cellbench
from bench.clinical.tally import CountingRules, PhotoCount, Tally
from bench.core.predictions import Detections
from bench.core.roles import Roles
from bench.scoring.error_rates import ErrorRates


@pytest.fixture(scope="module")
def model(detector_run):
    return cellbench.load(detector_run)


@pytest.fixture(scope="module")
def pictures(smears):
    return [np.asarray(Image.open(file)) for file in sorted((folder_of(smears) / "images/test").glob("*.jpg"))]


def encoded(pixels, kind, **options):
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, kind, **options)
    return content.getvalue()


def tally(counts, stated=None):
    """By a model that made no mistake in validation."""
    classes, table = tuple(counts), np.diag([*[500] * len(counts), 0]).tolist()
    cuts = [0.5] * len(classes)
    errors = ErrorRates(
        classes=classes, has_boxes=True, by_patient=False, tables=[table], unsure_below=cuts, wrong_calls=(0, 0)
    )
    rules = CountingRules(classes=list(classes), stated_roles=stated or {}, has_boxes=True, errors=errors)
    return Tally(rules)([PhotoCount("a", counts)]).result


@pytest.mark.parametrize("gains", [(0.9, 0.95, 1), (1, 1, 0.75), (1.1, 1, 1), (0.8, 0.8, 0.8)])
def test_a_lamp_changes_neither_the_share_nor_the_verdict(model, pictures, gains):
    plain = model.predict(pictures).patients["all"]
    tinted = model.predict([under_lamp(pixels, gains) for pixels in pictures]).patients["all"]
    assert tinted.marrow.raw_share == pytest.approx(plain.marrow.raw_share, abs=0.03)
    assert tinted.quality.accepted


def test_a_run_that_depends_on_the_lamp_says_when_it_changes(detector_run, pictures, bench, smears, tmp_path):
    keys = ["pretrained=false", "image_size=64", "trainer.max_epochs=1", "correct_lamp=false"]
    bench(*smears, *keys, "model=yolov8n", f"out={tmp_path}")
    model = cellbench.load(tmp_path)
    training = [np.asarray(Image.open(file)) for file in (folder_of(smears) / "images/train").glob("*.jpg")]
    assert model.predict(training).patients["all"].quality.accepted
    for gains in [(0.9, 0.95, 1), (1, 1, 0.75), (1.1, 1, 1)]:
        result = model.predict([under_lamp(pixels, gains) for pixels in training]).patients["all"]
        assert (result.quality.verdict, result.settled) == ("outside", False)


def test_an_eyepiece_adds_no_cell_and_hides_none(model, pictures):
    before, after = np.zeros((2, 2), int)
    for pixels in pictures:
        masked, middle, radius, offset = through_eyepiece(pixels)
        plain_photo, masked_photo = model.predict([pixels, masked]).photos
        before += cells_in_circle(plain_photo.cells, middle, radius)
        after += cells_in_circle(masked_photo.cells, middle + offset, radius)
    assert (before[0] > 30, after[1]) == (True, 0)
    assert after[0] == pytest.approx(before[0], rel=0.1)


@pytest.mark.parametrize("name", ["RBCs", "erythrocytes", "thrombocyte", "Erys"])
def test_no_call_rests_on_a_guess_from_a_name(name):
    counts = {"plasma_cell": 200, "non_plasma_cell": 210, name: 2000}
    guessed, stated = tally(counts), tally(counts, {name: "red_cell"})
    assert (guessed.settled, "roles=" in guessed.advice[0]) == (False, True)
    assert (stated.marrow.raw_share, stated.marrow.call, stated.settled) == (200 / 410, "diseased", True)


def test_every_white_cell_is_in_the_differential():
    counts = {"neutrophil": 100, "lymphocyte": 100, "blast": 30, "band neutrophil": 20, "IG": 10, "platelet": 50}
    assert list(tally(counts).differential) == list(counts)[:-1]


def test_only_the_mitosis_class_is_a_mitosis():
    assert Roles(["mitotic figure", "not mitotic figure", "non-mitosis"]).having("mitosis") == ["mitotic figure"]


def test_a_cell_that_scores_for_two_classes_counts_once(model):
    torn = Detections.of([[10, 10, 50, 50], [11, 10, 50, 51], [45, 10, 85, 50]], [0.97, 0.99, 0.98], [0, 1, 0])
    assert sorted(cell.score for cell in model.cells_of(torn)) == pytest.approx([0.98, 0.99])


def test_a_failed_check_unsettles_the_call_with_advice_that_fits(model, pictures):
    foreign = model.predict([np.ascontiguousarray(pixels[..., [1, 0, 2]]) for pixels in pictures]).patients["all"]
    assert (foreign.quality.verdict, foreign.settled, foreign.marrow.settled) == ("outside", False, False)
    assert "stain" in foreign.advice[0]
    blank = model.predict(np.full((288, 384, 3), 230, np.uint8)).patients["all"]
    assert (blank.quality.verdict, blank.settled) == ("cannot tell", False)


@pytest.mark.parametrize("seed", range(3))
def test_counts_dont_change_with_encoding_name_order_or_copies(model, pictures, tmp_path, seed):
    rng = np.random.default_rng(seed)
    chosen = [pictures[at] for at in rng.choice(len(pictures), 5, replace=False)]
    for number, at in enumerate(rng.permutation([*range(5), *rng.integers(5, size=4)])):
        kind = rng.choice(["png", "bmp", "tiff", "webp"])
        name = f"{rng.choice(['Cópia de ', 'IMG_', '= ', '細胞'])}{number}.{kind.upper() if number % 2 else kind}"
        write(tmp_path / "P1" / name, encoded(chosen[at], kind, **({"lossless": True} if kind == "webp" else {})))
    expected, result = model.predict(chosen).patients["all"], model.predict(tmp_path).patients["P1"]
    assert (result.counts, len(result.copies)) == (expected.counts, 4)


def test_a_photo_saved_as_heic_and_as_jpeg_counts_once(bench, detector_run, pictures, tmp_path):
    write(tmp_path / "P1/a.jpg", encoded(pictures[0], "jpeg", quality=85))
    pillow_heif.from_pillow(Image.fromarray(pictures[0])).save(tmp_path / "P1/a.heic", quality=60)
    printed = bench("predict", f"run={detector_run}", f"source={tmp_path / 'P1'}", f"out={tmp_path / 'out'}")
    assert read_json(tmp_path / "out/summary.json")["patients"]["P1"]["copies"] == {"a.jpg": "a.heic"}
    assert "a.jpg" in printed


def test_every_result_names_what_the_model_learnt_from(bench, detector_run, pictures, tmp_path):
    run = shutil.copytree(detector_run, tmp_path / "run")
    write(run / "metrics.json", read_json(run / "metrics.json") | {"synthetic": True})
    photo = write(tmp_path / "a.png", encoded(pictures[0], "png"))
    printed = bench("predict", f"run={run}", f"source={photo}", f"out={tmp_path / 'out'}")
    for text in (printed, (tmp_path / "out/report.html").read_text(), cellbench.load(run).predict(photo).notes[0]):
        assert ("marrow" in text, "synthetic" in text) == (True, True)
    assert read_csv(tmp_path / "out/patients.csv")
