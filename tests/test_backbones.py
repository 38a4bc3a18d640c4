"""Transformers, hub models, LoRA and cached features."""

import os
import sys

import numpy as np
import pytest
import timm
import torch
from helpers import QUICK, load, read_json, settings, write
from huggingface_hub import constants
from safetensors.torch import save_file

import bench as cellbench
from bench.core.errors import UserError
from bench.inference.engines.torch_backend import read_weights
from zoo.hub import BackboneSpec
from zoo.pyramids import pyramid_of
from zoo.timm_classifier import LinearProbe, TimmClassifier

TINY = {"embed_dim": 32, "depth": 2, "num_heads": 2, "img_size": 56, "patch_size": 14}
ON_THE_HUB = ["model=timm", "model.backbone={name:'hf-hub:lab/tiny',options:{init_values:0.1},data:smears}"]
ON_THE_HUB += [*QUICK, "pretrained=true", "image_size=84"]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The hub's cache, holding one tiny transformer."""
    network = timm.create_model("vit_small_patch16_224", num_classes=0, init_values=0.1, **TINY)
    repository = tmp_path / "hub/models--lab--tiny"
    described = {"mean": [0.7, 0.6, 0.7], "std": [0.2] * 3, "license": "cc-by-4.0", "num_classes": 0}
    config = {
        "architecture": "vit_small_patch16_224",
        "num_classes": 0,
        "model_args": TINY,
        "pretrained_cfg": described,
    }
    write(repository / "refs/main", "a" * 40)
    write(repository / "snapshots" / ("a" * 40) / "config.json", config)
    save_file(network.state_dict(), repository / "snapshots" / ("a" * 40) / "model.safetensors")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    return network


def test_a_hub_model_trains_with_lora_and_loads_without_the_hub_or_peft(bench, cells, hub, tmp_path, monkeypatch):
    bench(*cells, *ON_THE_HUB, "trainer.lora=2", "trainer.max_epochs=2", f"out={tmp_path / 'run'}")
    spec, weights = read_json(tmp_path / "run/model.json"), read_weights(tmp_path / "run/model.safetensors")
    assert spec["pretraining"] == {"data": "smears", "source": "lab/tiny", "licence": "cc-by-4.0"}
    assert weights["backbone.normalise.mean"].flatten().tolist() == pytest.approx([0.7, 0.6, 0.7])
    change = weights["backbone.network.blocks.0.attn.qkv.weight"] - hub.blocks[0].attn.qkv.weight
    assert torch.linalg.matrix_rank(change, rtol=1e-3) == 2
    assert torch.allclose(weights["backbone.network.blocks.0.norm1.weight"], hub.blocks[0].norm1.weight)

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setitem(sys.modules, "peft", None)
    stored, validation = cellbench.Result(str(tmp_path / "run"), {}, None).predictions["val"], load(*cells).split("val")
    loaded = cellbench.load(tmp_path / "run", engine="torch").pipeline.predict(validation)
    np.testing.assert_allclose(list(loaded.images.values()), list(stored.images.values()), atol=1e-4)


@pytest.mark.parametrize("name", ["dinobloom", "uni", "virchow", "h_optimus"])
def test_a_foundation_model_states_its_terms_and_its_arguments_build(bench, cells, name):
    spec = BackboneSpec.of(settings(f"model={name}").model["backbone"])
    assert spec.licence
    assert spec.data
    small = {"name": "vit_small_patch16_224", "options": TINY | spec.options}
    assert TimmClassifier(3, False, small, input_size=56)(torch.rand(2, 3, 56, 56)).shape == (2, 3)
    printed = bench(*cells, f"model={name}", fails=True)
    assert ("could not be fetched" in printed, "ask for access" in printed) == (True, spec.gated)


@pytest.mark.parametrize("option", ["pretrained", "checkpoint_path", "pretrained_cfg_overlay", "mlp_layer"])
def test_a_stored_backbone_cannot_make_timm_fetch_or_read(option):
    with pytest.raises(UserError, match=option):
        TimmClassifier(3, False, {"name": "test_vit", "options": {option: "x"}})


def test_a_plain_transformer_sees_a_detectors_image_at_its_own_size(bench, smears, tmp_path):
    pyramid, seen = pyramid_of("test_vit", False), []
    pyramid.network.patch_embed.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].shape[2:]))
    assert [level.shape[2:] for level in pyramid(torch.rand(1, 3, 96, 224))] == [(12, 28), (6, 14), (3, 7)]
    assert seen == [(96, 224)]
    bench(*smears, *QUICK, "model=yolo_timm", "model.backbone=test_vit", "deployable=true", f"out={tmp_path}")
    assert cellbench.load(tmp_path).predict(np.full((50, 90, 3), 200, np.uint8)).photos[0].error is None


def test_features_are_worked_out_once_and_can_be_exported(bench, cells, tmp_path, monkeypatch):
    images, plain = [], LinearProbe.features
    monkeypatch.setattr(LinearProbe, "features", lambda self, batch: images.append(len(batch)) or plain(self, batch))
    keys = [*cells, "model=linear_probe", "model.backbone=test_resnet", *QUICK, "augment=none"]
    bench(*keys, f"out={tmp_path / 'a'}")
    bench(*keys, "model.c=10", f"out={tmp_path / 'b'}")
    bench("export", f"run={tmp_path / 'a'}", "features=true", f"out={tmp_path / 'features'}")
    assert sum(images) == 48
    table, weights = np.load(tmp_path / "features/features.npz"), read_weights(tmp_path / "a/model.safetensors")
    assert set(table["labels"]) == {"small", "large", "lobed"}
    np.testing.assert_allclose(
        table["features"][table["splits"] == "train"].mean(axis=0), weights["head.mean"], atol=1e-5
    )
    bench(*keys, "seed=1", f"out={tmp_path / 'other weights'}")
    assert sum(images) == 96


def test_a_hub_timeout_that_means_for_ever_is_one_that_a_socket_can_wait(bench, monkeypatch):
    monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "1500000000")
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "300")
    bench("list")
    assert 1000 * int(os.environ["HF_HUB_ETAG_TIMEOUT"]) < 2**31
    assert os.environ["HF_HUB_DOWNLOAD_TIMEOUT"] == "300"
