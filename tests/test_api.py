import logging
import subprocess
import sys

import cv2
import hydra
import nbclient
import nbformat
import numpy as np
import pytest
import torch
from helpers import REPOSITORY, folder_of, read_json
from hydra.core.global_hydra import GlobalHydra
from sklearn import metrics

import bench as cellbench
from bench.core.errors import UserError


def test_the_functions_work_twice_and_leave_the_caller_alone(smears, tmp_path):
    def state():
        root = logging.getLogger()
        return (
            GlobalHydra.instance().hydra,
            root.level,
            list(root.handlers),
            torch.get_num_threads(),
            cv2.getNumThreads(),
        )

    dataset = {"format": "yolo", "path": folder_of(smears), "metadata": "metadata.csv"}
    keys = {
        "dataset": dataset,
        "pretrained": False,
        "image_size": 64,
        "trainer": {"max_epochs": 1},
        "deployable": False,
    }
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.2"):
        before = state()
        runs = [cellbench.train(**keys, seed=seed, out=tmp_path / f"run, {seed}") for seed in range(2)]
        tested = cellbench.test(runs[0], dataset=dataset, out=tmp_path / "test")
        rows = cellbench.compare(runs, out=tmp_path / "compare").metrics["rows"]
        audited = cellbench.audit(dataset=dataset, out=tmp_path / "audit")
        assert state() == before
    assert runs[0].metrics == read_json(runs[0].path / "metrics.json")
    assert tested.metrics["test"] == runs[0].metrics["test"]
    assert audited.metrics == read_json(tmp_path / "audit/audit.json")
    assert rows
    assert {"class", "score", "x1"} <= set(runs[0].predictions["test"].to_dataframe())
    assert ("<table" in runs[0]._repr_html_(), "data:image/svg" in runs[0]._repr_html_()) == (True, True)


def test_arrays_get_scikit_learns_scores_and_intervals_by_patient():
    rng = np.random.default_rng(0)
    truth, patients = rng.integers(3, size=600), np.repeat(np.arange(20), 30)
    said = np.where(rng.random(600) < rng.uniform(0.3, 1, 20)[patients], truth, rng.integers(3, size=600))
    names = np.array(["a", "b", "c"])
    by_patient = cellbench.score(np.eye(3)[said], truth, patients).metrics["test"]
    by_image = cellbench.score(names[said], names[truth]).metrics["test"]
    assert by_patient["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(truth, said))
    assert by_patient["accuracy"] == by_image["accuracy"] == pytest.approx(metrics.accuracy_score(truth, said))
    assert np.ptp(by_patient["intervals"]["accuracy"]) > 1.5 * np.ptp(by_image["intervals"]["accuracy"])


def test_boxes_are_scored_as_torchvision_gives_them():
    truth = [{"boxes": torch.tensor([[0, 0, 10, 10], [20, 20, 30, 30]]), "labels": torch.tensor([1, 2])}]
    found = [{"boxes": truth[0]["boxes"][:1], "labels": torch.tensor([1]), "scores": torch.tensor([0.9])}]
    test = cellbench.score(found, truth).metrics["test"]
    assert (test["map50"], test["precision"], test["recall"]) == (0.5, 1, 0.5)


def test_scoring_arrays_imports_no_torch():
    program = "import bench, sys; bench.score([0, 1, 1], [0, 1, 0], ['a', 'a', 'b']); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(([0, 1], [0]), "2 rows"), (([[2.0, -1.0]], [0]), "softmax"), (([0, 1], [0, 1], ["a", None]), "groups")],
)
def test_arrays_that_dont_fit_get_a_message(arguments, message):
    with pytest.raises(UserError, match=message):
        cellbench.score(*arguments)


def test_a_wrong_key_raises_the_commands_message():
    with pytest.raises(UserError, match="max_epochs"):
        cellbench.train(trainer={"max_epoch": 1})


def test_the_example_notebook_runs(tmp_path):
    notebook = nbformat.reads((REPOSITORY / "docs/example.ipynb").read_text(), as_version=4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=300)
    shown = [output["data"] for cell in notebook.cells for output in cell.get("outputs", []) if "data" in output]
    assert sum("<table" in data.get("text/html", "") for data in shown) >= 4
