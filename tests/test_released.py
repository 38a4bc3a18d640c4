"""What version 0.2.0 stored still opens, and gives the same numbers.

released/0.2.0.zip holds what it wrote for the generated data of conftest.py: a tiny FCOS, a linear classifier, its
cross-validation, a cascade, a board with one entry, and a quality reference. Checkpoints, graphs and other reports
than the detector's were left out, to keep it small.
"""

import shutil

import numpy as np
import pytest
from helpers import REPOSITORY, folder_of, read_json
from PIL import Image
from robustness import through_eyepiece, under_lamp

import bench as cellbench


@pytest.fixture(scope="module")
def released(tmp_path_factory, smears, cells):
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(REPOSITORY / "tests/released/0.2.0.zip", folder)
    for name, keys in {"marrow": smears, "cells": cells}.items():
        shutil.copytree(folder_of(keys), folder / "data" / name)
    return folder


@pytest.mark.parametrize(
    ("name", "data", "metric"),
    [("detector", "smears", "map"), ("classifier", "cells", "log_loss"), ("cascade", "frames", "f1")],
)
def test_a_run_repeats_its_scores(bench, released, request, tmp_path, name, data, metric):
    bench("test", f"run={released / name}", *request.getfixturevalue(data), "trust=true", f"out={tmp_path}")
    stored, repeated = (read_json(folder / "metrics.json")["test"] for folder in (released / name, tmp_path))
    assert repeated[metric] == pytest.approx(stored[metric], abs=2e-3)
    assert (repeated["images"], repeated["confusion"]) == (stored["images"], stored["confusion"])


def test_a_run_counts_and_notices_another_lamp(released):
    model = cellbench.load(released / "detector")
    pictures = [np.asarray(Image.open(file)) for file in sorted(released.glob("data/marrow/images/test/*"))]
    plain = model.predict(pictures).patients["all"]
    labelled = read_json(released / "detector/metrics.json")["test"]["cells"]
    assert sum(plain.counts.values()) == pytest.approx(labelled, rel=0.1)
    assert plain.quality.accepted
    for gains in [(0.9, 0.95, 1), (1, 1, 0.75), (1.1, 1, 1), (0.97, 1, 1)]:
        assert not model.predict([under_lamp(pixels, gains) for pixels in pictures]).patients["all"].quality.accepted
    shrunken = model.predict([through_eyepiece(pixels)[0] for pixels in pictures]).patients["all"]
    assert (shrunken.quality.blamed[0].feature, shrunken.settled) == ("field_of_view", False)


def test_a_cross_validation_predicts_and_runs_combine(released, tmp_path):
    assert (
        cellbench.load(released / "folds").predict(released / "data/cells/lobed").patients["lobed"].counts["lobed"] > 12
    )
    both = cellbench.combine([released / "classifier", released / "folds"], out=tmp_path)
    assert read_json(both.path / "model.json")["kind"] == "ensemble"


def test_a_board_verifies_and_its_entry_stays_as_it_is(bench, released, monkeypatch):
    monkeypatch.chdir(released)
    entry = released / "boards/cells/entries/linear/entry.json"
    before = entry.read_bytes()
    for extra in ([], ["write=true"], []):
        assert "recomputed 1 row" in bench("verify", "boards=boards", "data_root=data", *extra)
    assert entry.read_bytes() == before
    assert "linear" in bench("compare", f"runs=[classifier,{entry.parent}]", "data_root=data")


def test_a_quality_reference_gives_the_same_verdict(bench, released, tmp_path):
    source = released / "data/marrow/images/test"
    bench("qc", f"references={released / 'qc/references'}", f"source={source}", f"out={tmp_path}")
    stored, repeated = (read_json(folder / "qc.json")["batches"]["test"] for folder in (released / "qc", tmp_path))
    assert (repeated["verdict"], repeated["nuclei"]) == (stored["verdict"], stored["nuclei"])
