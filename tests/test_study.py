"""An imbalanced study from end to end: calibration, search, comparison, explanations."""

import re
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import QUICK, make_cell_folders, read_csv, read_json, sample, write
from scipy.special import expit
from sklearn import metrics as sk

from bench.core.model import Limits, Targets
from bench.core.predictions import called
from bench.inference.engines.heat_maps import heat_map
from bench.report.document import Table
from bench.report.latex import latex
from bench.scoring.calibration import choose_decision_weights, fit_calibration, usual_shares
from bench.workflows.compare import _names
from zoo.timm_classifier import TimmClassifier

LINEAR = ["model=linear", "image_size=48", "deployable=false"]


def test_calibration_recovers_true_probabilities_and_the_rule_suits_the_metric():
    rng = np.random.default_rng(0)
    true_logits = rng.normal(-2.5, 1.5, 3000)
    labels = (rng.random(3000) < expit(true_logits)).astype(int)
    overconfident = expit(2 * true_logits + 1)
    raw, shares = np.column_stack([1 - overconfident, overconfident]), usual_shares(labels, 2)
    probabilities = fit_calibration(raw, labels, shares).of(raw, np.array)
    assert np.abs(probabilities[:, 1] - expit(true_logits)).mean() < 0.015
    samples = [sample(at, int(label)) for at, label in enumerate(labels)]
    for_balance, for_accuracy = (
        called(probabilities, choose_decision_weights(samples, probabilities, shares, metric))
        for metric in ("balanced_accuracy", "accuracy")
    )
    assert sk.balanced_accuracy_score(labels, for_balance) > sk.balanced_accuracy_score(labels, for_accuracy) + 0.1
    assert sk.accuracy_score(labels, for_accuracy) > sk.accuracy_score(labels, for_balance) + 0.1


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Fourteen patients; `lobed` is rare, and large3.png is labelled wrongly."""
    folder = make_cell_folders(tmp_path_factory.mktemp("study"), count=28)
    rows = [
        f"{name},{number},P{number // 2},{'small' if (name, number) == ('large', 3) else name}"
        for name, step in (("small", 1), ("large", 1), ("lobed", 2))
        for number in range(0, 28, step)
    ]
    file = write(folder / "labels.csv", "\n".join(["kind,number,case,label", *rows]))
    return [f"dataset={file}", "dataset.columns={file:{kind}{number}.png}", "dataset.test_share=0.6"]


def test_a_search_resumes_shows_one_test_score_and_its_winner_compares(bench, table, tmp_path):
    search = ["search", *table, *LINEAR, "model.c=tag(log,interval(0.001,10))", "metric=macro_f1"]
    bench(*search, "trials=1", f"out={tmp_path / 'search'}")
    printed = bench(*search, "trials=3", f"out={tmp_path / 'search'}")
    trials = read_csv(tmp_path / "search/trials.csv")
    assert (printed.count("Writing to"), printed.count("Test macro F1")) == (2, 1)
    assert np.ptp(np.log10([float(trial["model.c"]) for trial in trials])) > 1.9
    winner = read_json(tmp_path / "search/best/metrics.json")
    assert winner["val"]["macro_f1"] == max(float(trial["val"]) for trial in trials)
    assert not list((tmp_path / "search/.trials").rglob("metrics.json"))
    assert "other keys" in bench(*search, "seed=1", f"out={tmp_path / 'search'}", fails=True)

    bench(*table, *LINEAR, "model=naive_bayes", f"out={tmp_path / 'bayes'}")
    bench("compare", f"runs=[{tmp_path / 'bayes'},{tmp_path / 'search'}]", f"out={tmp_path / 'paper'}")
    rows = {row["metric"]: row for row in read_csv(tmp_path / "paper/comparison.csv") if row["name"] == "search"}
    for metric in ("balanced_accuracy", "auroc"):
        assert float(rows[metric]["mean"]) == winner["test"][metric]
        assert 0 <= float(rows[metric]["p"]) <= float(rows[metric]["p_holm"]) <= 1
    assert re.search(r"Paired difference.*p \(Holm\).*lobed", (tmp_path / "paper/comparison.tex").read_text(), re.S)
    assert re.search("by patient.*among 3 trials", (tmp_path / "paper/methods.txt").read_text())


def test_a_search_runs_through_submitit(bench, table, tmp_path):
    launcher = ["hydra/launcher=submitit_local", "trials=1"]
    assert "Trial 1 of 1 wins" in bench(*table, *LINEAR, "model.c=interval(0.1,1)", *launcher, f"out={tmp_path}")


def test_a_test_of_the_same_data_repeats_the_runs_calls(bench, table, tmp_path):
    bench(*table, *LINEAR, f"out={tmp_path / 'run'}")
    bench("test", f"run={tmp_path / 'run'}", *table, "split=test", f"out={tmp_path / 'again'}")
    first, again = (read_json(tmp_path / name / "predictions/test.json")["images"] for name in ("run", "again"))
    assert [image["called"] for image in again] == [image["called"] for image in first]
    for ours, theirs in zip(first, again, strict=True):
        assert ours["probabilities"] == pytest.approx(theirs["probabilities"], abs=2e-3)


def test_cross_validation_lists_the_wrong_label_first(bench, table, tmp_path):
    bench(*table, *LINEAR, "cv=3", f"out={tmp_path}")
    first = read_csv(tmp_path / "suspect_labels.csv")[0]
    assert (first["file"], first["label"], first["suggested"]) == ("large3.png", "small", "large")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_table_compiles_whatever_the_names(tmp_path):
    rows = [[name, "-0.1 [-0.2, 0.3]"] for name in ("[a]", "*b", r"\input{x} 5% $_^#&~<|")]
    write(tmp_path / "table.tex", latex([Table("A & B", ["", "c_1"], rows)]))
    write(
        tmp_path / "p.tex", r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "p.tex"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)


def test_a_cnns_heat_map_is_the_class_activation_map():
    model = TimmClassifier(2, False, "resnet10t").eval()
    image = torch.rand(1, 3, 96, 64, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        places = model.backbone.network.forward_features(model.backbone.prepared(image))[0]
        for_first = torch.einsum("c,chw->hw", model.head.weight[0] - model.head.weight[1], places).numpy() / 6
    signed = heat_map(model, image, 0, 1) - heat_map(model, image, 1, 0)
    assert signed[::32, ::32] == pytest.approx(for_first, abs=1e-7)


def test_a_heat_map_peaks_on_the_only_thing_in_the_picture():
    model = TimmClassifier(2, False, "resnet18").eval()
    image = model.backbone.normalise.mean.repeat(1, 1, 128, 160)
    image[..., 56:73, 88:105] = 1
    heat = heat_map(model, image, 0, 1) + heat_map(model, image, 1, 0)
    assert np.unravel_index(heat.argmax(), heat.shape) == (64, 96)


@pytest.mark.parametrize(("backbone", "patch"), [("test_vit", 16), ("swin_tiny_patch4_window7_224", 32)])
def test_a_transformers_heat_map_has_a_value_for_each_patch(backbone, patch):
    model, image = TimmClassifier(2, False, backbone, input_size=64).eval(), torch.rand(1, 3, 64, 64)
    heat = heat_map(model, image, 0, 1) + heat_map(model, image, 1, 0)
    assert (heat.shape, heat.min() > 0) == ((64, 64), True)
    assert heat[0, 0] == heat[0, patch // 2 - 1] != heat[0, patch]


def test_a_transformers_detector_starts_from_its_checkpoint_and_loads_without_it(bench, smears, tmp_path):
    from safetensors.torch import load_file
    from transformers import DetrConfig, DetrForObjectDetection, DetrImageProcessor, ResNetConfig

    backbone = ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage4"])
    sizes = {"encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "d_model": 32}
    published = DetrForObjectDetection(DetrConfig(backbone_config=backbone, num_labels=5, **sizes))
    published.save_pretrained(tmp_path / "hub"), DetrImageProcessor().save_pretrained(tmp_path / "hub")
    model = ["model=transformers", f"model.checkpoint={tmp_path / 'hub'}", "pretrained=true", "trainer.freeze=all"]
    bench(*smears, *QUICK, *model, f"out={tmp_path / 'run'}")
    name, weight = next((name, tensor) for name, tensor in published.named_parameters() if "backbone" in name)
    assert torch.allclose(load_file(tmp_path / "run/model.safetensors")[f"detector.{name}"], weight)
    shutil.rmtree(tmp_path / "hub")
    bench("test", f"run={tmp_path / 'run'}", *smears, f"out={tmp_path / 'again'}")
    first, again = (read_json(tmp_path / folder / "predictions/test.json") for folder in ("run", "again"))
    assert again == first


@pytest.mark.parametrize("kind", ["rt_detr", "d_fine"])
def test_current_detectors_learn_from_cells_and_from_empty_images(kind, tmp_path):
    from transformers import AutoConfig, RTDetrImageProcessor

    from zoo.huggingface import TransformersDetector

    AutoConfig.for_model(kind, decoder_layers=2, num_queries=20, num_denoising=4).save_pretrained(tmp_path)
    RTDetrImageProcessor().save_pretrained(tmp_path)
    arguments = TransformersDetector.complete_arguments({"checkpoint": str(tmp_path)}, np.ones(1))
    model, images = TransformersDetector(2, False, **arguments), torch.rand(2, 3, 64, 96)
    for classes in ([[1], [-1]], [[-1], [-1]]):
        targets = Targets(torch.tensor([[[8.0, 8, 40, 30]]] * 2), torch.tensor(classes))
        assert model.train().loss(images, targets)["total"].isfinite()
    boxes, _, classes = model.eval().predict(images, Limits(0, 40))[0]
    assert (boxes.shape, set(classes.tolist())) == ((40, 4), {0, 1})


def test_runs_that_differ_in_a_preset_are_named_by_it():
    def run(preset, **keys):
        return SimpleNamespace(name="0", model="fcos", seed=0, facts={"augment.name": preset, **keys})

    runs = [run("flips"), run("stain", **{"augment.stain": 0.4})]
    assert _names(runs) == ["fcos augment=flips", "fcos augment=stain"]
    runs = [run(preset, **{"augment.blur": blur}) for preset, blur in (("flips", 0), ("stain", 0), ("stain", 2))]
    assert _names(runs) == ["fcos augment=flips", "fcos augment=stain blur=0", "fcos augment=stain blur=2"]
