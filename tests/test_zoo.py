import importlib.util
import shutil

import msgspec
import numpy as np
import pytest
import torch
from helpers import QUICK, load, make_cell_folders, make_yolo, read_json, settings, write
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from torchvision import models

from bench.config.paths import CONF
from bench.core.errors import UserError
from bench.core.model import Limits, ModelSpec, Preprocessing, Targets
from bench.core.predictions import Predictions
from bench.imaging.photo import Photo
from bench.inference.engines.torch_backend import TorchBackend, read_weights
from bench.inference.loading import Loader
from bench.inference.pipelines.whole_image import WholeImage
from bench.runs.folder import RunFolder
from bench.training.metric import ScorerMetric
from bench.training.preparation import model_family
from zoo.backbones import TimmNetwork
from zoo.base import FittedClassifier
from zoo.pyramids import TimmPyramid
from zoo.shallow import Linear, NaiveBayes, SvmEnsemble
from zoo.timm_classifier import TimmClassifier
from zoo.torchvision_detectors import Fcos, RetinaNet, Standard

MODELS = sorted(file.stem for file in (CONF / "model").glob("[!_]*.yaml"))
MODELS.remove("cascade")  # it is made of two of these, and has tests of its own
MODELS = [name for name in MODELS if "hf-hub:" not in (CONF / "model" / f"{name}.yaml").read_text()]  # test_backbones
MODELS = [name for name in MODELS if name not in ("transformers", "detr", "dfine", "rtdetr")]  # test_study, with no hub
HAS_MMDET = importlib.util.find_spec("mmdet") is not None


@pytest.fixture(scope="module")
def few_smears(smears, tmp_path_factory):
    names = [each.id for each in load(*smears).samples]
    split = {"format": 1, "folds": [{"train": names[:2], "val": names[2:3], "test": names[3:4]}]}
    return [
        *smears,
        f"dataset.split_file={write(tmp_path_factory.mktemp('split') / 'split.json', split)}",
        "batch_size=2",
    ]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.usefixtures("no_last_checkpoint")
def test_every_model_fits_predicts_saves_and_loads(bench, few_smears, cells, tmp_path, monkeypatch, name):
    if "mmdetection" in settings(f"model={name}").model["family"] and not HAS_MMDET:
        assert "pip install 'cellbench[mmdet]'" in bench(f"model={name}", *few_smears, fails=True)
        return
    detects = model_family(settings(f"model={name}")).task == "detection"
    data, other = (few_smears, cells) if detects else (cells, few_smears)
    assert "is for" in bench(f"model={name}", *other, f"out={tmp_path / 'refused'}", fails=True)
    assert not (tmp_path / "refused").exists()

    validated, remember = {}, ScorerMetric.update
    monkeypatch.setattr(
        ScorerMetric, "update", lambda metric, found: (validated.update(found), remember(metric, found))
    )
    bench(f"model={name}", *QUICK, *data, f"out={tmp_path}")
    predictor = Loader(trust=HAS_MMDET).load(RunFolder(tmp_path))
    # Validation ran on the model in memory, before anything was saved or calibrated.
    predictor.backend.spec = msgspec.structs.replace(predictor.spec, calibration=None)
    loaded = predictor.predict(load(*data).split("val"))
    np.testing.assert_equal(loaded.images, Predictions(loaded.task, loaded.classes, validated).rounded().images)
    if detects:
        model = predictor.backend.model.train()
        with torch.autocast("cpu", torch.bfloat16):  # as on a GPU
            mixed = model.loss(
                torch.rand(2, 3, 32, 64), Targets(torch.tensor([[[5.0, 5, 25, 25]]] * 2), torch.ones(2, 1).long())
            )
        assert all(term.dtype == torch.float32 and term.isfinite() for term in mixed.values())
        loss = sum(model.loss(torch.rand(2, 3, 64, 96), Targets(torch.zeros(2, 1, 4), torch.full((2, 1), -1))).values())
        loss.backward()
        assert 0 < loss < float("inf")
        assert all(each.grad.isfinite().all() for each in model.parameters() if each.grad is not None)
    shutil.rmtree(tmp_path)  # the large models leave hundreds of megabytes


@pytest.mark.parametrize("name", ["svm", "linear", "naive_bayes", "resnet18"])
@pytest.mark.usefixtures("no_last_checkpoint")
def test_classifiers_learn(bench, tmp_path, name):
    data = ["dataset=folders", f"dataset.path={make_cell_folders(tmp_path / 'cells', count=40)}"]
    recipe = ["image_size=48", "batch_size=12", "trainer.max_epochs=12", "trainer.ema=0.8", "augment=flips"]
    bench(f"model={name}", *data, *QUICK, *recipe, "trainer.validations=3", f"out={tmp_path / 'run'}")
    assert read_json(tmp_path / "run/metrics.json")["test"]["accuracy"] >= 0.7  # by chance 0.33, and as a rule 1
    assert ("Segmentations" in (tmp_path / "run/report.html").read_text()) == (name != "resnet18")


@pytest.mark.usefixtures("no_last_checkpoint")
def test_a_torchvision_detector_learns(bench, smears, tmp_path):
    model = ["model=fcos", "model.backbone=test_resnet", "model.width=32"]
    recipe = ["image_size=160", "trainer.max_epochs=30", "trainer.validations=1", "trainer.lr=0.005", "trainer.ema=0.8"]
    bench(
        *smears, *QUICK, *model, *recipe, "dataset.class_map={plasma_cell:cell,non_plasma_cell:cell}", f"out={tmp_path}"
    )
    assert read_json(tmp_path / "metrics.json")["test"]["map50"] > 0.5  # an untrained one scores under 0.05


@pytest.mark.parametrize("classes", [[0, 3], [0, 1, 2, 3]])
def test_shallow_classifiers_predict_what_scikit_learn_does(classes):
    rng = np.random.default_rng(0)
    labels = np.tile(classes, 40)
    features = rng.normal(size=(len(labels), 6)) + 1.5 * np.eye(6)[labels]
    features = (features - features.mean(axis=0)) / features.std(axis=0)
    for ours, theirs in [
        (Linear(4), LogisticRegression(max_iter=2000)),
        (NaiveBayes(4), GaussianNB(var_smoothing=1e-3)),
        (
            SvmEnsemble(4, members=1, feature_share=1, c=2, gamma=1),
            SVC(C=2, gamma=1 / 6, decision_function_shape="ovo"),
        ),
    ]:
        ours.fit(features, labels), theirs.fit(features, labels)
        probabilities = ours(torch.tensor(features, dtype=torch.float32)).softmax(dim=1).numpy()
        if isinstance(theirs, SVC):  # where the duels go round in a circle, votes and margins may differ
            assert (probabilities.argmax(axis=1) == theirs.predict(features)).mean() >= 0.98
        else:
            np.testing.assert_allclose(probabilities[:, classes], theirs.predict_proba(features), atol=1e-4)


def test_anchors_span_the_cells():
    fitted = RetinaNet.complete_arguments({"anchor_sizes": None}, np.array([[10, 10]] * 50 + [[90, 90]] * 50))
    assert (fitted["anchor_sizes"][0][0], fitted["anchor_sizes"][-1][-1], fitted["anchor_ratios"]) == (10, 90, [1])
    assert RetinaNet.complete_arguments({}, np.array([[10, 30]]))["anchor_ratios"] == [0.33, 1, 3]


def test_the_protocol_sets_torchvisions_floor_and_cap():
    torch.manual_seed(0)
    model = Fcos(3, False, "resnet18", 32).eval()
    torch.nn.init.constant_(model.detector.head.classification_head.cls_logits.bias, -7)
    with torch.no_grad():
        _, scores, _ = model.predict(torch.rand(1, 3, 128, 128), Limits(0.001, 250))[0]
    assert (len(scores), scores.min() < 0.05) == (250, True)


def test_a_standard_form_takes_torchvisions_coco_weights(monkeypatch):
    coco = models.get_model("fcos_resnet50_fpn", weights=None, weights_backbone=None).state_dict()
    monkeypatch.setattr(models.WeightsEnum, "get_state_dict", lambda *_, **__: coco)
    model = Standard(3, True, "fcos_resnet50_fpn")
    assert torch.equal(model.detector.backbone.body.body.conv1.weight, coco["backbone.body.conv1.weight"])
    assert (model.pretraining.data, model.detector.head.classification_head.num_classes) == ("COCO", 3)


@pytest.mark.parametrize(
    ("backbone", "message"), [("mixer_s32_224", "no feature pyramid"), ("hf-hub:a/b", "not a timm network")]
)
def test_unfit_backbones_are_refused(backbone, message):
    with pytest.raises(UserError, match=message):
        Fcos(1, False, backbone, 32)


def test_transformers_with_a_fixed_input_size_work():
    images = torch.rand(2, 3, 96, 64)
    assert TimmClassifier(3, False, "test_vit")(images).shape == (2, 3)
    maps = TimmPyramid("swin_tiny_patch4_window7_224", False)(images)
    assert [level.shape[1:] for level in maps] == [(192, 12, 8), (384, 6, 4), (768, 3, 2)]


def test_unfit_arguments_get_a_message(bench, cells):
    assert "Check the keys under `model`" in bench("model=svm", "model.classifier=linear", *cells, fails=True)


def test_pretrained_weights_that_cannot_be_had_stop_the_run(bench, cells, tmp_path):
    printed = bench("model=timm", "model.backbone=test_resnet", *cells, f"out={tmp_path}", fails=True)
    assert "pretrained=false" in printed


def test_a_run_on_its_own_data_repeats_its_scores(bench, detector_run, smears, tmp_path):
    bench("test", f"run={detector_run}", *smears, f"out={tmp_path}")
    assert read_json(tmp_path / "metrics.json")["test"] == read_json(detector_run / "metrics.json")["test"]


def test_data_with_only_a_test_split_is_tested_and_scored_whole(bench, detector_run, tmp_path):
    data = [
        "dataset=yolo",
        f"dataset.path={make_yolo(tmp_path / 'set', [('test', 5)])}",
        "dataset.classes=[plasma_cell]",
    ]
    bench("test", f"run={detector_run}", *data, f"out={tmp_path / 'a'}")
    bench("score", f"predictions={tmp_path / 'a/predictions/test.json'}", *data, f"out={tmp_path / 'b'}")
    assert [read_json(tmp_path / name / "metrics.json")["test"]["images"] for name in "ab"] == [5, 5]


def test_a_class_map_merges_and_ignores_with_the_threshold_frozen(bench, detector_run, smears, tmp_path):
    own, keys = read_json(detector_run / "metrics.json")["test"], ["test", f"run={detector_run}", *smears]
    assert "share no name" in bench(*keys, "dataset.classes=[x,y]", fails=True)
    bench(
        *keys, "dataset.classes=[x,y]", "class_map={x:plasma_cell,y:null,non_plasma_cell:null}", f"out={tmp_path / 'a'}"
    )
    bench(*keys, "class_map={plasma_cell:cell,non_plasma_cell:cell}", f"out={tmp_path / 'b'}")
    ignored, merged = (read_json(tmp_path / name / "metrics.json")["test"] for name in "ab")
    assert ignored["per_class"] == {"plasma_cell": own["per_class"]["plasma_cell"]}
    assert (list(merged["per_class"]), merged["cells"], merged["threshold"]) == (
        ["cell"],
        own["cells"],
        own["threshold"],
    )


def test_another_lab_is_tested_whole_but_never_on_what_was_learnt(bench, cells, tmp_path):
    bench("model=linear", *cells, *QUICK, "normalise_stain=true", f"out={tmp_path / 'run'}")
    assert read_json(tmp_path / "run/model.json")["preprocessing"]["stain"]
    lab = ["dataset=folders", f"dataset.path={make_cell_folders(tmp_path / 'lab', seed=1, count=5)}"]
    for name, data in {"other": lab, "own": cells}.items():
        bench("test", f"run={tmp_path / 'run'}", *data, f"out={tmp_path / name}")
    other, own, trained = (read_json(tmp_path / name / "metrics.json")["test"] for name in ("other", "own", "run"))
    assert other["images"] >= 14  # of 15: one drawing is so like a training image that it counts as its copy
    assert (other["accuracy"] > 0.7, own) == (True, trained)


def test_fine_tuning_from_a_run_with_other_classes(bench, detector_run, smears, tmp_path):
    keys = [*smears, *QUICK, f"pretrained={detector_run}", "dataset.class_map={non_plasma_cell:null}", "trainer.lr=0"]
    assert "Pretrained on: marrow (run detector" in bench(*keys, f"out={tmp_path / 'a'}")
    before, after = (read_weights(out / "model.safetensors") for out in (detector_run, tmp_path / "a"))
    torch.testing.assert_close(before["backbone.stem.0.weight"], after["backbone.stem.0.weight"])
    assert "don't fit" in bench(*keys, "model=fcos", f"out={tmp_path / 'b'}", fails=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"family": "os.mkdir"}, "trust=true"),
        ({"family": "zoo.registry.Path"}, "must derive"),
        ({"format": 99}, "newer"),
    ],
)
def test_loading_a_run_executes_nothing_of_its_authors(bench, detector_run, smears, tmp_path, change, message):
    run = shutil.copytree(detector_run, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints"))
    write(run / "config.yaml", "!!python/object/apply:os.mkdir [ran]")
    write(run / "model.json", read_json(run / "model.json") | change)
    assert message in bench("test", f"run={run}", *smears, fails=True)


def test_a_users_own_fitted_classifier_needs_no_head():
    class NearestMean(FittedClassifier):
        def __init__(self):
            super().__init__()
            self.backbone = TimmNetwork("test_resnet", False, num_classes=0)

        def features(self, images):
            return self.backbone(images)

        def forward(self, images):
            return -torch.cdist(self.features(images), torch.eye(2, self.backbone.network.num_features))

    spec = ModelSpec(
        name="mine", task="classification", classes=("a", "b"), preprocessing=Preprocessing(32), limits=Limits(0, 1)
    )
    pipeline = WholeImage(spec, TorchBackend(NearestMean(), spec, torch.device("cpu"), keeps_features=True))
    assert pipeline.find(Photo.of(np.zeros((32, 32, 3), np.uint8))).sum() == pytest.approx(1, abs=1e-4)
    assert not pipeline.splits_at_features  # so `serve` offers no route for features
