"""A run learns from a few labels, is never judged on what it learnt from, and is not made worse."""

import itertools
import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from helpers import TINY_CLASSIFIER, folder_of, load, make_cell_folders, read, read_json, write
from sklearn.linear_model import Ridge
from spots import make_frames

import bench as cellbench
from bench.cli.main import run
from bench.core.protocol import Protocol
from bench.data.copies import Seen
from bench.data.few_labels import in_folds
from bench.data.labelled_photos import Label, LabelledPhoto, dataset_files
from bench.data.smears import write_demo
from bench.inference.engines.torch_backend import load_backend, read_weights
from bench.inference.loading import Loader
from bench.runs.folder import RunFolder
from bench.scoring.scorer import validation_scores
from bench.training.head_fit import _features_of_views, fit_head

MARROW = ["plasma_cell", "non_plasma_cell"]
BRISK = ["folds=2", "detector.steps=20", "detector.lr=0.002", "rehearse=false"]


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


@pytest.fixture(scope="module")
def new_photos(tmp_path_factory):
    """Of patients whom `detector_run` has neither trained nor validated on."""
    folder = tmp_path_factory.mktemp("lab")
    write_demo(folder, {"train": 8, "test": 4}, images=2)
    return read("yolo", folder, "dataset.metadata=metadata.csv").split("test")


def corrections(folder, samples, names=MARROW, checked=True, confirms=lambda label: False):
    """As `review` writes them."""
    photos = []
    for sample in samples:
        write(folder / "images" / sample.image.path.name, sample.image.path.read_bytes())
        boxes = zip(sample.boxes.classes, sample.boxes.xyxy.tolist(), strict=True)
        labels = [Label(names[k], tuple(box), confirms(k)) for k, box in boxes]
        photos.append(LabelledPhoto(sample.image.path.name, sample.group, sample.size, labels, checked))
    for name, content in dataset_files(sorted(names), photos):
        write(folder / name, content)
    return folder


@pytest.fixture(scope="module")
def swapped(new_photos, tmp_path_factory):
    """A lab that calls each class by the other's name, so that there is much to learn."""
    return corrections(tmp_path_factory.mktemp("swapped"), new_photos, MARROW[::-1])


@pytest.fixture(scope="module")
def adapted(detector_run, swapped, tmp_path_factory):
    out = tmp_path_factory.mktemp("adapted") / "run"
    assert run(["adapt", f"run={detector_run}", f"dataset={swapped}", *BRISK, f"out={out}"]) == 0
    return out


def test_a_detector_learns_from_corrections(adapted, detector_run, swapped):
    metrics = read_json(adapted / "metrics.json")
    before, after = metrics["adaptation"]["before"], metrics["val"]
    assert (after["map50"] > before["map50"] + 0.1, after["groups"], metrics["test"]) == (True, 4, None)
    labelled = Counter({name: row["cells"] for name, row in after["per_class"].items()})

    def miscount(folder):
        counts = Counter(cellbench.load(folder, engine="torch").predict(swapped / "images").to_dataframe()["class"])
        return sum(abs(counts[name] - labelled[name]) for name in MARROW)

    assert miscount(adapted) < miscount(detector_run)
    assert "rose from" in (adapted / "report.html").read_text()


def test_going_over_its_earlier_images_keeps_what_it_knew(adapted, detector_run, smears, swapped, tmp_path):
    keys = ["adapt", f"run={detector_run}", f"dataset={swapped}", *BRISK, "rehearse=true", f"out={tmp_path / 'run'}"]
    assert run(keys) == 0
    (network,) = read_json(tmp_path / "run/metrics.json")["adaptation"]["networks"]
    assert network["rehearsed"] == 16  # its training and validation images, and none of its test images
    earlier = load(*smears).validation()
    with_them, without = (
        validation_scores(earlier, Loader().load(RunFolder(folder)).predict(earlier), Protocol(), "map50")["map50"]
        for folder in (tmp_path / "run", adapted)
    )
    assert with_them > without + 0.1
    assert "keep the old run" in (adapted / "report.html").read_text()


def test_the_head_is_scikit_learns_ridge_regression_on_its_errors(naming_run, smears):
    folder = RunFolder(naming_run)
    backend = load_backend(folder, folder.read_spec(), False, "cpu", False)
    cells, head = load(*smears, "dataset.crops=true").validation(), backend.model.head
    of_cells = _features_of_views(backend, cells)
    features, labels = np.vstack(of_cells), np.repeat([cell.label for cell in cells], list(map(len, of_cells)))
    before, shares = head(torch.from_numpy(features)).detach().numpy(), 0.5 / np.bincount(labels)[labels]
    penalty = 3 * np.cov(features.T, aweights=shares, bias=True).diagonal().mean()
    change = Ridge(penalty).fit(features, 5 * np.eye(2)[labels] - before, shares).predict(features)
    fit_head(backend.model, backend.spec, cells)
    after = head(torch.from_numpy(features)).detach().numpy()
    np.testing.assert_allclose(np.diff(after), np.diff(before + change), atol=0.01)


def test_thresholds_errors_and_the_reference_are_the_new_labs(adapted, detector_run, swapped):
    scores, errors = read_json(adapted / "metrics.json")["val"], read_json(adapted / "errors.json")
    assert read_json(adapted / "model.json")["threshold"] == scores["threshold"]
    assert scores["threshold"] != read_json(detector_run / "model.json")["threshold"]
    assert (len(errors["tables"]), np.array(errors["tables"])[:, :-1].sum()) == (4, scores["cells"])
    assert read_json(adapted / "reference.json")["name"] == swapped.name


def test_it_is_never_scored_on_what_it_or_its_parent_learnt_from(bench, adapted, smears, swapped, tmp_path):
    out = f"out={tmp_path / 'out'}"
    assert "every image" in bench("test", f"run={adapted}", f"dataset={swapped}", out, fails=True)
    assert "every image" in bench("adapt", f"run={adapted}", f"dataset={swapped}", out, fails=True)
    assert "`test`" in bench("submit", f"run={adapted}", "name=mine", f"boards={tmp_path / 'boards'}", fails=True)
    bench("test", f"run={adapted}", *smears, out)  # whose test split holds its 8 photos, and 8 others
    assert read_json(tmp_path / "out/metrics.json")["test"]["images"] == 8


def test_the_same_command_changes_nothing_and_another_is_refused(bench, adapted, detector_run, swapped):
    keys = ["adapt", f"run={detector_run}", f"dataset={swapped}", *BRISK]
    assert "rose from" in bench(*keys, f"out={adapted}")
    assert "other settings" in bench(*keys, "seed=1", f"out={adapted}", fails=True)
    assert "stays as it is" in bench(*keys, f"out={detector_run}", fails=True)


def test_the_old_model_is_kept_where_tuning_harms_it(detector_run, smears, tmp_path):
    dataset = {"format": "yolo", "path": folder_of(smears), "metadata": "metadata.csv"}
    harmful = {"steps": 2, "batch_size": 4, "lr": 0.05}
    result = cellbench.adapt(detector_run, dataset=dataset, folds=2, detector=harmful, out=tmp_path)
    assert (result.metrics["adaptation"]["changed"], weights(tmp_path)) == (False, weights(detector_run))
    assert result.metrics["val"]["images"] == 16  # the other 16 are its own training and validation images
    assert result.metrics == read_json(tmp_path / "metrics.json")
    assert "old model is kept" in str(result)


def test_a_models_own_guesses_are_not_truth(bench, detector_run, new_photos, tmp_path):
    keys = ["adapt", f"run={detector_run}", *BRISK, "detector.steps=2", f"out={tmp_path / 'out'}"]
    unseen = corrections(tmp_path / "unseen", new_photos, checked=False)
    assert "own guesses" in bench(*keys, f"dataset={unseen}", fails=True)
    partly = corrections(tmp_path / "partly", new_photos, MARROW[::-1], checked=False, confirms=lambda k: k == 0)
    bench(*keys, f"dataset={partly}")
    scores = read_json(tmp_path / "out/metrics.json")["val"]
    assert scores["cells"] == sum(np.count_nonzero(sample.boxes.classes == 0) for sample in new_photos)
    assert not (tmp_path / "out/errors.json").exists()
    assert scores["threshold"] == read_json(detector_run / "model.json")["threshold"]


def test_cells_picked_for_review_teach_a_classifier_but_give_no_error_rates(naming_run, new_photos, tmp_path):
    picks = itertools.cycle([True, False])
    partly = corrections(tmp_path / "partly", new_photos, MARROW[::-1], checked=False, confirms=lambda _: next(picks))
    result = cellbench.adapt(naming_run, dataset=partly, classifier={"steps": 2}, out=tmp_path / "out")
    assert result.metrics["adaptation"]["cells"] == (sum(len(sample.boxes) for sample in new_photos) + 1) // 2
    assert (result.metrics["adaptation"]["changed"], (result.path / "errors.json").exists()) == (True, False)


def test_classes_that_the_run_lacks_get_advice_that_works(bench, svm_run, detector_run, tmp_path):
    folder = make_cell_folders(tmp_path / "cells", seed=1, count=4)
    (folder / "lobed").rename(folder / "Band cell")
    keys = [f"dataset={folder}", f"out={tmp_path / 'out'}"]
    assert "no boxes" in bench("adapt", f"run={detector_run}", *keys, fails=True)
    advice = bench("adapt", f"run={svm_run}", *keys, fails=True).split("'")[1]
    assert (advice, (tmp_path / "out").exists()) == ("dataset.class_map={bandcell:null}", False)
    assert "No confirmed cell is lobed" in bench("adapt", f"run={svm_run}", *keys, advice)
    assert weights(tmp_path / "out") == weights(svm_run)


def test_an_ensemble_of_classifiers_learns_and_holds_on_other_cells(cells, svm_run, tmp_path):
    assert run([*cells, *TINY_CLASSIFIER, f"out={tmp_path / 'network'}"]) == 0
    ensemble = cellbench.combine([svm_run, tmp_path / "network"], out=tmp_path / "ensemble")
    for seed, name in enumerate(("few", "others"), start=1):
        folder = make_cell_folders(tmp_path / name, seed, count=6)
        for old, new in (("small", "was small"), ("large", "small"), ("was small", "large")):
            (folder / old).rename(folder / new)
    result = cellbench.adapt(ensemble, dataset=tmp_path / "few", classifier={"steps": 5}, out=tmp_path / "adapted")
    assert [network["why_kept"] for network in result.metrics["adaptation"]["networks"]] == [None, None]
    assert cellbench.test(result, dataset=tmp_path / "others", out=tmp_path / "test").metrics["test"]["accuracy"] > 0.8


def test_of_two_stages_only_the_one_that_gains_changes(detector_run, naming_run, swapped, tmp_path):
    both = cellbench.combine(detector=detector_run, classifier=naming_run, out=tmp_path / "both")
    out = tmp_path / "adapted"
    untrained = {"detector": {"steps": 0}, "classifier": {"steps": 0}}
    metrics = cellbench.adapt(both, dataset=swapped, folds=2, out=out, **untrained).metrics
    assert weights(out / "detector") == weights(detector_run)
    assert weights(out / "classifier") != weights(naming_run)
    assert metrics["val"]["map50"] > metrics["adaptation"]["before"]["map50"] + 0.3
    assert cellbench.load(out, engine="torch").predict(next((swapped / "images").iterdir())).photos[0].cells


def test_a_tiled_run_is_scored_by_its_own_rule(bench, spot_run, tmp_path):
    keys = ["dataset=midog", f"dataset.path={make_frames(tmp_path)}", "detector.steps=1", f"out={tmp_path / 'out'}"]
    assert "trust=true" in bench("adapt", f"run={spot_run}", *keys, "dataset.mpp=0.5", fails=True)
    assert "dataset.mpp" in bench("adapt", f"run={spot_run}", *keys, "trust=true", fails=True)
    bench("adapt", f"run={spot_run}", *keys, "dataset.mpp=0.5", "trust=true")
    scores = read_json(tmp_path / "out/metrics.json")["val"]
    assert (scores["images"], scores["recall"], scores["hit_radius"]) == (3, 1, 7.5)


def test_folds_keep_patients_and_copies_together(swapped, tmp_path):
    folder = shutil.copytree(swapped, tmp_path / "copy")
    first, *_, last = sorted((folder / "images").iterdir())
    shutil.copyfile(first, last)
    samples = in_folds(read("yolo", folder), Seen(), 10, 0).samples
    assert len({(sample.group, sample.split) for sample in samples}) == 4
    assert (samples[0].split, len({sample.split for sample in samples})) == (samples[-1].split, 3)


def test_fine_tuning_goes_on_from_the_parent_whatever_the_order_of_classes(bench, detector_run, new_photos, tmp_path):
    keys = [f"dataset={corrections(tmp_path / 'lab', new_photos)}", f"pretrained={detector_run}", "deployable=false"]
    assert "trainer.lr=0.0002" in bench(*keys, "trainer.max_epochs=1", f"out={tmp_path / 'a'}")
    parent, child = (read_json(folder / "model.json") for folder in (detector_run, tmp_path / "a"))
    assert (child["classes"], child["preprocessing"]) == (parent["classes"], parent["preprocessing"])
    before, after = (read_weights(folder / "model.safetensors") for folder in (detector_run, tmp_path / "a"))
    torch.testing.assert_close(before["backbone.stem.1.running_mean"], after["backbone.stem.1.running_mean"])
    assert "keeps its weights" in bench(*keys, "trainer.max_epochs=2", "trainer.lr=0.02", f"out={tmp_path / 'b'}")
    assert weights(tmp_path / "b") == weights(detector_run)


def test_a_class_of_one_cell_cannot_veto_the_others_gain(cells, tmp_path):
    assert run([*cells, *TINY_CLASSIFIER, f"out={tmp_path / 'network'}"]) == 0
    folder = make_cell_folders(tmp_path / "few", seed=1, count=6)
    for old, new in (("small", "was small"), ("large", "small"), ("was small", "large")):
        (folder / old).rename(folder / new)
    for file in sorted((folder / "lobed").iterdir())[1:]:
        file.unlink()
    result = cellbench.adapt(tmp_path / "network", dataset=folder, classifier={"steps": 0}, out=tmp_path / "adapted")
    adaptation = result.metrics["adaptation"]
    assert (adaptation["rare_classes"], adaptation["changed"]) == (["lobed"], True)
    assert "Without lobed" in str(result)
