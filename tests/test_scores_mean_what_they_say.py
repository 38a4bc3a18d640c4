"""Right predictions get the right score, whatever tool wrote them, and nothing that was learnt passes for unseen."""

import shutil

import numpy as np
import pytest
from helpers import QUICK, folder_of, make_yolo, read_json, score_boxes, settings, write, write_image
from PIL import Image

import bench as cellbench
from bench.core.errors import UserError
from zoo.timm_classifier import TimmClassifier

BOXES = [[5, 5, 20, 20], [40, 30, 25, 20], [60, 8, 20, 30], [12, 45, 30, 25]]


def coco(names, categories, first_image=0):
    """Each image has one cell, of the classes in turn."""
    images = [{"id": first_image + at, "file_name": name, "width": 100, "height": 80} for at, name in enumerate(names)]
    ids = list(categories)
    cells = [
        {"id": at, "image_id": image["id"], "category_id": ids[at % len(ids)], "bbox": BOXES[at]}
        for at, image in enumerate(images)
    ]
    return {"images": images, "annotations": cells, "categories": [{"id": k, "name": n} for k, n in categories.items()]}


def as_results(truth, change=lambda cell: {}):
    return [cell | {"score": 0.9} | change(cell) for cell in truth["annotations"]]


def test_splits_may_number_their_classes_differently(tmp_path):
    files = {}
    for seed, (split, categories) in enumerate({"test": {1: "a", 2: "b"}, "train": {1: "b", 2: "a"}}.items()):
        names = [write_image(tmp_path / f"set/{split}/{split}{at}.jpg", 4 * seed + at).name for at in range(4)]
        write(tmp_path / f"set/{split}/annotations.json", files.setdefault(split, coco(names, categories)))
    results = write(tmp_path / "results.json", as_results(files["test"]))
    scored = cellbench.score(results, dataset={"format": "coco", "path": tmp_path / "set"}, out=tmp_path / "out")
    assert scored.metrics["test"]["map"] == 1


@pytest.mark.parametrize(
    ("key", "value", "change"),
    [
        ("first_class_id", 1, lambda cell: {"category_id": cell["category_id"] + 1}),
        ("image_ids", "stems", lambda cell: {"image_id": 3 - cell["image_id"]}),
        ("box_format", "xyxy", lambda cell: {"bbox": np.cumsum(np.reshape(cell["bbox"], (2, 2)), 0).ravel().tolist()}),
    ],
)
def test_another_tools_convention_gets_its_diagnosis_and_no_score(tmp_path, key, value, change):
    truth = coco(["3.jpg", "2.jpg", "1.jpg", "0.jpg"], {0: "a", 1: "b"})
    files = write(tmp_path / "results.json", as_results(truth, change)), write(tmp_path / "truth.json", truth)
    with pytest.raises(UserError, match=f"{key}={value}"):
        cellbench.score(*files, out=tmp_path / "out")
    assert cellbench.score(*files, out=tmp_path / "out", **{key: value}).metrics["test"]["map"] == 1


def test_a_rotated_box_covers_what_it_was_turned_over(tmp_path):
    truth = coco(["a.jpg"], {1: "a"})
    results = as_results(truth, lambda _: {"bbox": [43, 12, 10, 40]})
    truth["annotations"][0] |= {"bbox": [28, 27, 40, 10], "attributes": {"rotation": 90}}
    files = write(tmp_path / "results.json", results), write(tmp_path / "truth.json", truth)
    assert cellbench.score(*files, out=tmp_path / "out").metrics["test"]["map"] == 1


def test_yolos_text_predictions_are_scored_and_points_are_named(tmp_path):
    data = {"format": "yolo", "path": make_yolo(tmp_path / "set")}
    for number in range(2):
        write(tmp_path / f"labels/test{number}.txt", "0 0.5 0.5 0.2 0.25 0.9\n")
    assert cellbench.score(tmp_path / "labels", dataset=data, out=tmp_path / "a").metrics["test"]["map"] == 1
    points = write(tmp_path / "p.json", {"type": "Multiple points", "points": [{"point": [1, 2, 0]}]})
    with pytest.raises(UserError, match="points"):
        cellbench.score(points, dataset=data, out=tmp_path / "b")


def test_what_a_model_has_seen_is_inherited_and_known_when_resized(bench, detector_run, smears, tmp_path):
    other = ["dataset=yolo", f"dataset.path={make_yolo(tmp_path / 'other')}", "dataset.classes=[plasma_cell,b]"]
    bench(*other, *QUICK, f"pretrained={detector_run}", f"out={tmp_path / 'child'}")
    copies = shutil.copytree(folder_of(smears) / "labels/train", tmp_path / "copies")
    for file in (folder_of(smears) / "images/train").iterdir():
        Image.open(file).resize((320, 240)).save(copies / file.name, quality=70)
    data = ["dataset=yolo", f"dataset.path={copies}", "dataset.classes=[plasma_cell,non_plasma_cell]", "split=all"]
    for run in (detector_run, tmp_path / "child"):
        assert "every image" in bench("test", f"run={run}", *data, f"out={tmp_path / 'out'}", fails=True)


def test_copies_play_no_part_in_a_choice_and_the_test_is_also_scored_without_them(bench, tmp_path):
    root = make_yolo(tmp_path / "set", (("train", 4), ("val", 3), ("test", 3)))
    shutil.copyfile(root / "images/train/train0.jpg", root / "images/val/val0.jpg")
    shutil.copyfile(root / "images/train/train1.jpg", root / "images/test/test0.jpg")
    bench("dataset=yolo", f"dataset.path={root}", *QUICK, f"out={tmp_path / 'run'}")
    metrics = read_json(tmp_path / "run/metrics.json")
    assert (metrics["val"]["images"], metrics["test"]["images"], metrics["test"]["without_copies"]["images"]) == (
        2,
        3,
        2,
    )


def test_classes_that_are_never_found_are_said_beside_the_score():
    boxes = [[20 * at, 0, 20 * at + 10, 10] for at in range(30)]
    test = score_boxes([(boxes, [0] * 26 + [1, 1, 2, 2])], [(boxes[:26], [0.9] * 26, [0] * 26)])["test"]
    assert (test["f1"] > 0.9, "b, c" in " ".join(test["caveats"])) == (True, True)
    assert cellbench.score(["x"] * 10, ["x"] * 9 + ["y"]).metrics["test"]["caveats"]


def test_a_transformer_runs_at_the_size_that_is_recorded():
    arguments = TimmClassifier.sized_arguments({"backbone": "test_vit"}, 64)
    embedding = next(layer for layer in TimmClassifier(2, False, **arguments).modules() if hasattr(layer, "grid_size"))
    assert embedding.img_size == (64, 64)


def test_the_config_that_is_shown_is_the_one_that_runs(bench):
    assert settings("dataset=atypia14").augment.name == "histology"
    shown = bench("dataset=atypia14", "--cfg", "job")
    assert ("name: histology" in shown, "steps: 1700" in shown) == (True, True)


def test_each_layer_of_settings_wins_over_those_before_it():
    layers = ["model=yolov8n", "dataset=atypia14", "experiment=quick", "trainer.steps=3"]
    steps = [settings(*layers[:count]).trainer.steps for count in (1, 2, 3, 4)]
    assert steps == [900, 1700, 260, 3]
