"""Ensembles and two-stage runs are runs like any other."""

import shutil

import httpx
import numpy as np
import pytest
from helpers import QUICK, folder_of, load, read_csv, read_json

import bench as cellbench
from bench.cli.main import run
from bench.core.predictions import Detections
from bench.inference.pipelines.ensemble import fuse
from bench.serve.listening import on_loopback
from bench.serve.service import create_app


@pytest.fixture(scope="module")
def combined(detector_run, naming_run, smears, tmp_path_factory):
    """Of copies of their members, which are then removed: a combined run stands on its own."""
    folder = tmp_path_factory.mktemp("combined")
    first = shutil.copytree(detector_run, folder / "parts/first")
    second, classifier = folder / "parts/second", shutil.copytree(naming_run, folder / "parts/classifier")
    tuned = ["image_size=160", f"pretrained={first}", "trainer.lr=0.0002", "seed=1", "deployable=true"]
    assert run([*smears, *QUICK, *tuned, f"out={second}"]) == 0
    cellbench.combine([first, second], out=folder / "ensemble")
    cellbench.combine(detector=first, classifier=classifier, out=folder / "two_stage")
    shutil.rmtree(folder / "parts")
    return folder


@pytest.mark.parametrize("kind", ["ensemble", "two_stage"])
def test_every_command_takes_every_kind(bench, combined, detector_run, smears, tmp_path, kind):
    path = combined / kind
    stored = read_json(path / "metrics.json")["test"]
    assert (read_json(path / "model.json")["kind"], stored["map50"] > 0.5) == (kind, True)
    bench("test", f"run={path}", *smears, f"out={tmp_path / 'test'}")
    assert read_json(tmp_path / "test/metrics.json")["test"]["map50"] == pytest.approx(stored["map50"], abs=1e-3)
    detections = sum(row["detections"] for row in stored["per_class"].values())
    bench("predict", f"run={path}", f"source={folder_of(smears) / 'images/test'}", f"out={tmp_path / 'predict'}")
    assert len(read_csv(tmp_path / "predict/detections.csv")) == pytest.approx(detections, rel=0.1)
    assert "mAP50" in bench("compare", f"runs=[{detector_run},{path}]", f"out={tmp_path / 'compare'}")
    boards = [f"boards={tmp_path / 'boards'}", f"data_root={folder_of(smears).parent}"]
    bench("submit", f"run={path}", f"name={kind}", *boards)
    assert "recomputed 1 row" in bench("verify", *boards)


def test_an_ensemble_exports_a_graph_for_each_member(bench, combined, tmp_path):
    bench("export", f"run={combined / 'ensemble'}", f"out={tmp_path}")
    assert len(list(tmp_path.glob("*.onnx"))) == 2


def test_two_stages_give_each_cell_all_its_probabilities(combined, smears):
    table = cellbench.load(combined / "two_stage").predict(folder_of(smears) / "images/val").to_dataframe()
    probabilities = table[["p_plasma_cell", "p_non_plasma_cell"]]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-3)
    assert list(probabilities.idxmax(axis=1).str[2:]) == list(table["class"])


def test_a_box_that_only_one_member_finds_keeps_half_its_score():
    shared, alone = np.array([10, 10, 50, 50]), [100, 100, 140, 140]
    fused = fuse([Detections.of([shared, alone], [0.8, 0.8], [0, 0]), Detections.of([shared + 2], [0.8], [0])])
    np.testing.assert_allclose(fused.xyxy, [shared + 1, alone])
    np.testing.assert_allclose(fused.scores, [0.8, 0.4], atol=1e-6)


def test_a_cross_validation_predicts_but_is_never_scored_on_what_it_learnt(bench, cells, tmp_path):
    bench(*cells, "model=linear", "image_size=40", "cv=2", f"out={tmp_path / 'cv'}")
    photo = load(*cells).samples[0].image.path
    whole, *folds = (
        cellbench.load(tmp_path / name).predict(photo).photos[0] for name in ("cv", "cv/fold-1", "cv/fold-2")
    )
    for name, probability in whole.cells[0].probabilities.items():
        assert probability == pytest.approx(np.mean([fold.cells[0].probabilities[name] for fold in folds]), abs=1e-4)
    assert "every image" in bench("test", f"run={tmp_path / 'cv'}", *cells, f"out={tmp_path / 'a'}", fails=True)


def test_runs_that_dont_fit_together_are_refused(bench, detector_run, svm_run, tmp_path):
    assert "task" in bench("combine", f"runs=[{detector_run},{svm_run}]", f"out={tmp_path / 'out'}", fails=True)
    assert not (tmp_path / "out").exists()


def test_a_combined_run_is_served(combined, smears):
    photo, model = next((folder_of(smears) / "images/val").iterdir()), cellbench.load(combined / "two_stage")
    with on_loopback(create_app(model)) as address:
        answer = httpx.post(f"{address}/predict", files={"file": photo.read_bytes()}, trust_env=False).json()
    assert sum(answer["counts"].values()) == len(model.predict(photo).photos[0].cells) > 0
