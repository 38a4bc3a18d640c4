import contextlib
import copy
import io

import numpy as np
import pytest
from helpers import read_json, sample, score_boxes, write
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from bench.core.dataset import Boxes, Dataset
from bench.core.predictions import Detections, Predictions
from bench.core.protocol import Protocol
from bench.data.prediction_files import Conventions, PredictionFile
from bench.data.readers.coco import read_truth
from bench.scoring.scorer import evaluate

BOX, ELSEWHERE = [10, 10, 30, 30], [200, 200, 220, 220]
seeded = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def random_case(seed):
    """Coarse grids and scores make the ties in IoU and rank on which implementations differ."""
    rng = np.random.default_rng(seed)
    step, field = rng.choice([4, 1, 1 / 64]), rng.choice([20, 60, 300])
    images, categories = rng.choice(99, rng.integers(1, 7), replace=False).tolist(), [1, 4, 9]

    def box():
        return (np.ceil(rng.uniform([-5, -5, 2, 2], [field, field, 30, 30]) / step) * step).tolist()

    cells = [(images[0], 1, tuple(box()))]
    cells += {(image, int(rng.choice([1, 4])), tuple(box())): 0 for image in images for _ in range(rng.integers(14))}
    annotations = [
        {
            "id": at,
            "image_id": i,
            "category_id": c,
            "bbox": list(b),
            "area": 1,
            "iscrowd": int(at > 1 and rng.random() < 0.15),
        }
        for at, (i, c, b) in enumerate(dict.fromkeys(cells), start=1)
    ]
    boxes = [
        (i, c, np.maximum(b + step * rng.normal(0, 1.5 / step, 4).round(), [-9, -9, 0, 0]).tolist())
        for i, c, b in cells * 2
    ]
    boxes += [(int(rng.choice(images)), int(rng.choice(categories)), box()) for _ in range(rng.integers(30))]
    results = [
        {"image_id": i, "category_id": c, "bbox": b, "score": round(rng.random(), 1 + seed % 3)} for i, c, b in boxes
    ]
    truth = {
        "images": [{"id": i, "file_name": f"{i}.jpg", "width": 300, "height": 300} for i in images],
        "categories": [{"id": c, "name": f"c{c}"} for c in categories],
        "annotations": annotations,
    }
    return truth, results


def pycocotools_precision(truth, results):
    with contextlib.redirect_stdout(io.StringIO()):
        labels = COCO()
        labels.dataset = {"info": {}, **copy.deepcopy(truth)}
        labels.createIndex()
        evaluation = COCOeval(labels, labels.loadRes(copy.deepcopy(results)), "bbox")
        evaluation.params.maxDets, evaluation.params.areaRng = [10**6], [[-1, 1e10]]
        evaluation.evaluate()
        evaluation.accumulate()
    return evaluation.eval["precision"][..., 0, 0]


def score_files(folder, truth, results):
    dataset = read_truth(write(folder / "truth.json", truth), "test")
    found = PredictionFile(write(folder / "results.json", results), dataset, "test").joined(Conventions())
    return evaluate(dataset, {"test": found}, Protocol(resamples=0)).metrics.tested.as_stored()


@settings(seeded, max_examples=200)
@given(st.integers(0, 10**6))
def test_ap_equals_pycocotools(tmp_path_factory, seed):
    truth, results = random_case(seed)
    ours, expected = score_files(tmp_path_factory.getbasetemp(), truth, results), pycocotools_precision(truth, results)
    assert ours["map"] == pytest.approx(expected[expected > -1].mean(), abs=1e-6)
    assert ours["map50"] == pytest.approx(expected[0][expected[0] > -1].mean(), abs=1e-6)
    for k, row in enumerate(ours["per_class"].values()):
        assert row["ap"] == (pytest.approx(expected[..., k].mean(), abs=1e-6) if row["cells"] else None)


@seeded
@given(st.integers(0, 10**6), st.floats(0, 1))
def test_a_higher_floor_never_raises_ap(tmp_path_factory, seed, floor):
    truth, results = random_case(seed)
    whole = score_files(tmp_path_factory.getbasetemp(), truth, results)
    cut = score_files(tmp_path_factory.getbasetemp(), truth, [row for row in results if row["score"] >= floor])
    assert cut["map"] <= whole["map"]
    assert cut["map50"] <= whole["map50"]


@seeded
@given(st.integers(0, 10**6))
def test_the_confusion_matrix_agrees_with_the_counts(tmp_path_factory, seed):
    scores = score_files(tmp_path_factory.getbasetemp(), *random_case(seed))
    table = np.array(scores["confusion"]["true_by_predicted"])
    for k, row in enumerate(scores["per_class"].values()):
        assert (table[k].sum(), table[:, k].sum()) == (row["cells"], row["detections"])
    assert np.trace(table) / scores["cells"] == pytest.approx(scores["recall"])


@pytest.mark.parametrize("count", [150, 2500])
def test_any_density_scores_one(count):
    boxes = [[x, y, x + 10, y + 10] for x in range(0, 1000, 20) for y in range(0, 1000, 20)][:count]
    test = score_boxes([(boxes, [0] * count)], [(boxes, np.linspace(0.6, 1, count), [0] * count)])["test"]
    assert (test["map50"], test["map"], test["f1"]) == (1, 1, 1)


def test_images_with_no_truth_or_no_predictions_count():
    test = score_boxes([([BOX], [0]), ([], []), ([BOX], [0])], [([BOX], [0.8], [0]), ([BOX], [0.9], [0]), ()])["test"]
    assert (test["precision"], test["recall"]) == (0.5, 0.5)
    assert test["map50"] == pytest.approx(0.5 * 51 / 101)


def test_undefined_scores_are_null():
    nothing_found = score_boxes([([BOX], [0])], [()])["test"]
    assert (nothing_found["map50"], nothing_found["precision"], nothing_found["f1"]) == (0, None, 0)
    no_cells = score_boxes([([], [])] * 9, [([BOX], [0.9], [0])] * 9, resamples=50)["test"]
    assert (no_cells["map50"], no_cells["recall"], no_cells["precision"]) == (None, None, 0)


def test_a_class_that_the_truth_lacks_only_adds_false_positives():
    metrics = score_boxes([([BOX], [0])], [([BOX, ELSEWHERE], [0.9, 0.9], [0, 2])])
    assert metrics["test"]["per_class"]["c"]["ap50"] is None
    assert (metrics["test"]["map50"], metrics["test"]["f1"]) == (1, pytest.approx(2 / 3))
    assert any("Few test cells" in note and "a (1)" in note for note in metrics["notes"])


def test_confusion_tells_wrong_classes_from_misses_and_false_alarms():
    truth = [([BOX, [50, 50, 70, 70], [90, 90, 110, 110]], [0, 0, 1])]
    found = [([BOX, [50, 50, 70, 70], ELSEWHERE, [90, 90, 110, 110]], [0.9, 0.9, 0.9, 0.1], [0, 1, 0, 1])]
    table = score_boxes(truth, found, ("a", "b"))["test"]["confusion"]["true_by_predicted"]
    assert table == [[1, 1, 0], [0, 0, 1], [1, 0, 0]]


def test_the_threshold_comes_from_validation_alone():
    labels = Boxes.of([BOX], [0])
    dataset = Dataset("t", "detection", ("a",), (sample("v", labels, "val"), sample("t", labels)))
    predictions = {
        "val": Predictions("detection", ("a",), {"v": Detections.of([BOX, ELSEWHERE], [0.8, 0.6], [0, 0])}),
        "test": Predictions("detection", ("a",), {"t": Detections.of([BOX], [0.65], [0])}),
    }
    metrics = evaluate(dataset, predictions, Protocol()).metrics.as_stored()
    assert (metrics["test"]["threshold"], metrics["val"]["f1"], metrics["test"]["f1"]) == (0.7, 1, 0)


def truth_file(folder, name="truth.json"):
    images = [{"id": 0, "file_name": "x.jpg"}, {"id": 70, "file_name": "y.jpg"}]
    boxes = [{"id": at, "image_id": i, "category_id": c, "bbox": BOX} for at, (i, c) in enumerate([(0, 0), (70, 5)])]
    categories = [{"id": 0, "name": "Plasma cell"}, {"id": 5, "name": "other"}]
    return write(folder / name, {"images": images, "annotations": boxes, "categories": categories})


def result(image, category, score=0.9, bbox=BOX):
    return {"image_id": image, "category_id": category, "bbox": bbox, "score": score}


@pytest.mark.parametrize(
    "predictions",
    [
        [result(0, 0), result(70, 5)],
        [result("x", "plasma_cell"), result("y.jpg", "OTHER")],
        {
            "images": [{"id": 70, "file_name": "some/x.jpg"}, {"id": 0, "file_name": "some\\y.jpg"}],
            "categories": [{"id": 5, "name": "plasma_cell"}, {"id": 1, "name": "other"}],
            "annotations": [result(70, 5), result(0, 1)],
        },
    ],
)
def test_any_ids_work_and_classes_join_by_name(bench, tmp_path, predictions):
    file = write(tmp_path / "p.json", predictions)
    printed = bench("score", f"predictions={file}", f"truth={truth_file(tmp_path)}", f"out={tmp_path / 'o'}")
    metrics = read_json(tmp_path / "o/metrics.json")
    assert (metrics["test"]["map"], metrics["test"]["threshold"], metrics["val"]) == (1, 0.5, None)
    assert "confidence 0.500, fixed" in printed


def test_cut_predictions_are_pointed_out(bench, tmp_path):
    for lowest, is_cut in ((0.25, True), (0.001, False)):
        file = write(tmp_path / "p.json", [result(0, 0), result(0, 0, lowest, ELSEWHERE)])
        printed = bench("score", f"predictions={file}", f"truth={truth_file(tmp_path)}")
        assert ("cut at confidence 0.25" in printed) == is_cut


def test_score_chooses_its_threshold_on_validation_files(bench, tmp_path):
    test = write(tmp_path / "t.json", [result(0, 0, 0.3), result(70, 5, 0.1)])
    val = write(tmp_path / "v.json", [result(0, 0, 0.3), result(0, 0, 0.1, ELSEWHERE)])
    files = [f"truth={truth_file(tmp_path)}", f"val_truth={truth_file(tmp_path, 'vt.json')}"]
    bench("score", f"predictions={test}", f"val_predictions={val}", *files, f"out={tmp_path / 'o'}")
    scores = read_json(tmp_path / "o/metrics.json")["test"]
    assert (scores["threshold"], scores["recall"]) == (0.2, 0.5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([result(3, 0)], "image 3 is not among the test images"),
        ([result(0, 0, 87)], "$[0].score"),
        ([result(0, 0, float("nan"))], "NaN is not a number"),
        ([result(0, 0, bbox=[1, 2, -3, 4])], "box 1"),
        ([{"image_id": 0, "category_id": 0, "bbox": BOX}], "score"),
        ('[{"image_id": 0,\n', "line 2"),
    ],
)
def test_bad_predictions_get_one_message(bench, tmp_path, content, message):
    file = write(tmp_path / "p.json", content)
    printed = bench("score", f"predictions={file}", f"truth={truth_file(tmp_path)}", fails=True)
    assert message in printed
    assert str(file) in printed
    assert len(printed.splitlines()) == 1


def test_category_ids_that_may_count_from_zero_or_one_are_not_guessed(bench, smears, tmp_path):
    file = write(tmp_path / "p.json", [result("synthetic16_1", 1)])
    assert "first_class_id=0" in bench("score", f"predictions={file}", *smears, fails=True)
    bench("score", f"predictions={file}", *smears, "first_class_id=1", f"out={tmp_path / 'o'}")
    assert read_json(tmp_path / "o/metrics.json")["test"]["per_class"]["plasma_cell"]["detections"] == 1


@pytest.mark.parametrize(("version", "rare_cells", "recall"), [(2, 10, 1), (2, 9, 0), (1, 10, 0)])
def test_a_faint_class_gets_its_own_threshold_where_validation_has_enough_of_it(version, rare_cells, recall):
    boxes = 30.0 * np.arange(100 + rare_cells)[:, None] + [0, 0, 20, 20]
    classes = np.repeat([0, 1], [100, rare_cells])
    false_alarms = boxes[:100] + np.array([0, 5000, 0, 5000])
    scores = [0.9] * 100 + [0.2] * rare_cells + [0.4] * 100
    found = Detections.of(np.vstack([boxes, false_alarms]), scores, [*classes, *[0] * 100])
    samples = tuple(sample(split, Boxes.of(boxes, classes), split) for split in ("val", "test"))
    predictions = {split: Predictions("detection", ("a", "b"), {split: found}) for split in ("val", "test")}
    test = evaluate(Dataset("t", "detection", ("a", "b"), samples), predictions, Protocol(version)).metrics.tested
    assert (test["precision"], test.breakdowns["class"]["b"]["recall"]) == (1, recall)
