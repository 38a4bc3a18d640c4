"""Several datasets in one run, and the boards that rank by other labs."""

import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from helpers import (
    QUICK,
    folder_of,
    load,
    make_cell_folders,
    make_yolo,
    read_json,
    sample,
    settings,
    write,
    write_image,
)
from PIL import Image
from sklearn.metrics import balanced_accuracy_score

import bench as cellbench
from bench.core.dataset import Boxes
from bench.core.errors import UserError
from bench.core.model import Targets
from bench.core.predictions import Detections, Predictions
from bench.core.protocol import Protocol
from bench.data.loading import read_dataset
from bench.scoring.scorer import evaluate
from bench.training.balance import balanced_shares, drawn
from bench.training.loop import plan_epochs
from bench.training.preparation import choose_geometry, make_model


@pytest.fixture
def two(tmp_path):
    """The first labels a and b, and the second only B. One of its test images is a training image of the first."""
    first = make_yolo(tmp_path / "first", row="0 0.3 0.5 0.2 0.25\n1 0.7 0.5 0.2 0.25\n")
    second = make_yolo(tmp_path / "second")
    write(second / "data.yaml", "train: images/train\nval: images/val\ntest: images/test\nnames: [B]\n")
    for seed, file in enumerate(sorted(second.glob("images/*/*")), start=100):
        write_image(file, seed)
    Image.open(first / "images/train/train0.jpg").resize((200, 160)).save(second / "images/test/test0.jpg")
    return f"dataset=[{{format:yolo,path:'{first}'}},{{format:yolo,path:'{second}'}}]"


def test_classes_join_by_name_and_a_shared_image_is_not_tested(two):
    dataset = load(two)
    assert (dataset.name, dataset.classes) == ("first_and_second", ("a", "b"))
    assert Counter((each.domain, each.split) for each in dataset.samples if each.split == "test") == {
        ("first", "test"): 2,
        ("second", "test"): 1,
    }
    assert "second/images/test/test0.jpg" in " ".join(dataset.notes)
    of_second = [each for each in dataset.samples if each.source == "second"]
    assert {(each.unlabelled, *each.boxes.classes.tolist()) for each in of_second} == {(("a",), 1)}


def test_a_class_that_a_source_leaves_unlabelled_is_no_false_alarm_there(two):
    dataset = load(two)
    both = Detections.of([[20, 30, 40, 50], [60, 30, 80, 50]], [0.9, 0.9], [0, 1])
    middle = Detections.of([[0, 0, 20, 20], [40, 30, 60, 50]], [0.9, 0.9], [0, 1])
    found = {each.id: both if each.source == "first" else middle for each in dataset.split("test")}
    scores = evaluate(dataset, {"test": Predictions("detection", ("a", "b"), found)}, Protocol()).metrics.tested
    assert (scores["precision"], scores["recall"]) == (1, 1)


@pytest.mark.parametrize("name", ["yolov8n", "retinanet", "fcos"])
def test_nor_is_it_learnt_as_background(two, name):
    chosen, dataset = settings(two, f"model={name}", *QUICK), load(two)
    model, spec = make_model(chosen, dataset, choose_geometry(chosen, dataset))
    epochs = plan_epochs(model, spec, dataset, chosen)
    key = next(epochs._keys(0))._replace(
        items=[at for at, each in enumerate(dataset.split("train")) if each.unlabelled]
    )
    pixels, targets, labelled = epochs.batches[key]
    with model.learning_only(labelled):
        terms = model.train().loss(pixels.permute(0, 3, 1, 2) / 255, Targets(*targets))
    torch.stack([term.sum() for term in terms.values()]).sum().backward()
    biases = [
        module.bias
        for layer in model.class_layers()
        for module in layer.modules()
        if getattr(module, "out_channels", 1) % 2 == 0 and module.bias is not None
    ]
    pull = torch.cat([bias.grad.view(-1, 2) for bias in biases]).abs().sum(dim=0)
    assert (pull[0].item(), pull[1].item() > 0) == (0, True)


def test_a_joined_run_trains_and_is_read_again(bench, two, tmp_path):
    assert "Use a YOLO" in bench(two, *QUICK, "model=faster_rcnn", f"out={tmp_path / 'refused'}", fails=True)
    for seed in (0, 1):
        bench(two, *QUICK, f"seed={seed}", f"out={tmp_path / 'runs' / str(seed)}")
    assert list(read_json(tmp_path / "runs/0/metrics.json")["test"]["per_domain"]) == ["first", "second"]
    assert "first_and_second" in bench("compare", f"runs={tmp_path / 'runs'}")
    bench("submit", f"run={tmp_path / 'runs'}", "name=a", f"boards={tmp_path / 'boards'}")
    assert "recomputed 1 row" in bench("verify", f"boards={tmp_path / 'boards'}", f"data_root={tmp_path}")


def test_a_list_takes_paths_as_typed(tmp_path):
    folders = [make_cell_folders(tmp_path / name, seed, 2) for seed, name in enumerate(("Zoë (1)", "b"))]
    dataset = read_dataset(settings(f"dataset=[{folders[0]},{folders[1]}]"))
    assert (dataset.name, len(dataset.samples)) == ("Zoë (1)_and_b", 12)


def test_python_takes_a_list_too(tmp_path, smears):
    folders = [
        {"format": "folders", "path": make_cell_folders(tmp_path / name, seed, 4)} for seed, name in enumerate("ab")
    ]
    assert cellbench.audit(dataset=folders).metrics["dataset"] == "a_and_b"
    with pytest.raises(UserError, match="have one name"):
        cellbench.audit(dataset=[folders[0], folders[0]])
    with pytest.raises(UserError, match="crops=true"):
        cellbench.audit(dataset=[folders[0], {"format": "yolo", "path": folder_of(smears)}])


@pytest.mark.parametrize("seed", range(3))
def test_sources_and_cases_are_drawn_by_the_root_of_their_size(seed):
    sizes = {("large", "p1"): 81, ("large", "p2"): 9, ("small", "p3"): 10}
    samples = [
        sample(f"{case}{at}", Boxes.of(), source=source, group=case)
        for (source, case), size in sizes.items()
        for at in range(size)
    ]
    picked = drawn(balanced_shares(samples), 1600, np.random.default_rng(seed))
    assert Counter(samples[at].group for at in picked) == pytest.approx({"p1": 900, "p2": 300, "p3": 400}, abs=12)
    assert len(set(picked)) == len(samples)


def test_txl_pbc_has_four_labs_and_the_fingerprints_of_its_board(real_data):
    dataset = read_dataset(settings("dataset=txl_pbc"))
    assert Counter(each.domain for each in dataset.samples) == {"PBC": 500, "Raabin-WBC": 500, "BCCD": 160, "BCDD": 100}
    assert dataset.fingerprints() == read_dataset(settings("dataset=txl_pbc", "dataset.sources=null")).fingerprints()


def test_a_board_of_other_labs_ranks_by_their_mean_and_refuses_a_seen_lab(bench, svm_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, (name, count) in enumerate({"north": 4, "south": 9}.items(), start=1):
        make_cell_folders(tmp_path / name, seed, count)
    for file in sorted(tmp_path.glob("north/small/*"))[:2]:
        shutil.move(file, tmp_path / "north/large")
    labs = "dataset=[{format:folders,path:north},{format:folders,path:south}]"
    bench("test", f"run={svm_run}", labs, "out=tested")
    table = Predictions.load(tmp_path / "tested/predictions/test.json").to_dataframe()
    parts = table.file.str.split("/", expand=True)
    by_lab = [
        balanced_accuracy_score(parts[1][parts[0] == lab], table["class"][parts[0] == lab])
        for lab in ("north", "south")
    ]
    assert "Worst lab" in bench("submit", "run=tested", "name=svm", "boards=boards")
    claimed = read_json("boards/north_and_south/entries/svm/entry.json")["scores"]["test"]
    assert (claimed["lab_mean"]["mean"], claimed["worst_lab"]["mean"]) == pytest.approx((np.mean(by_lab), min(by_lab)))
    assert claimed["lab_mean"]["interval"][0] < np.mean(by_lab) < claimed["lab_mean"]["interval"][1]
    assert "recomputed 1 row" in bench("verify", "boards=boards")

    bench("dataset=folders", "dataset.path=south", "model=linear", "image_size=80", "out=knows_south")
    bench("test", "run=knows_south", labs, "out=again")
    assert "not those of board" in bench("submit", "run=again", "name=b", "boards=boards", fails=True)


def test_leaving_one_lab_out_has_a_board_of_its_own(bench, smears, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bench(*smears, *QUICK, "cv=domain", "out=folds")
    assert "Mean over labs" in bench("submit", "run=folds", "name=a", "boards=boards")
    assert read_json("boards/marrow_labs/board.json")["leaves_labs_out"]
    root = smears[1].partition("=")[2].removesuffix("marrow")
    assert "recomputed 1 row" in bench("verify", "boards=boards", f"data_root={root}")
