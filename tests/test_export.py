import json
import os
import shutil

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import msgspec
import numpy as np
import onnxruntime
import pytest
import torch
from helpers import QUICK, load, settings, texture

from bench.core.files import write_json
from bench.core.model import Limits
from bench.core.predictions import Detections
from bench.inference.engines.torch_backend import save_weights
from bench.inference.export import export
from bench.inference.loading import Loader
from bench.runs.folder import RunFolder
from bench.training.preparation import choose_geometry, make_model


def test_the_graph_holds_what_is_needed_to_use_it(bench, detector_run, tmp_path):
    assert "agree with torch" in bench("export", f"run={detector_run}", f"out={tmp_path}")
    stated = onnxruntime.InferenceSession(tmp_path / "model.onnx").get_modelmeta().custom_metadata_map
    assert (json.loads(stated["classes"]), stated["image_size"]) == (["plasma_cell", "non_plasma_cell"], "160")
    assert float(stated["threshold"]) == RunFolder(detector_run).read_spec().threshold


@pytest.mark.parametrize("name", ["yolo_timm", "retinanet", "fcos", "faster_rcnn", "mobilenetv2"])
def test_another_runtime_gives_what_torch_gives_at_another_shape(smears, cells, tmp_path, name):
    data = cells if name == "mobilenetv2" else smears
    chosen, dataset = settings(f"model={name}", *QUICK, *data, "image_size=96"), load(*data)
    model, spec = make_model(chosen, dataset, choose_geometry(chosen, dataset))
    pixels = np.asarray(texture(0, (128, 64)))
    with torch.no_grad():  # as built, it would give every box the same score
        for layer in model.modules():
            if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear) and layer.bias is not None:
                layer.weight.normal_(std=0.5 / layer.weight[0].numel() ** 0.5)
    run = RunFolder(tmp_path)
    save_weights(model, run.weights)
    write_json(run.spec, spec)
    export(run, spec, False, run.graph, [pixels])
    expected = Loader().load(run).run([pixels])[0]
    outputs = onnxruntime.InferenceSession(run.graph).run(None, {"pixels": pixels[None]})
    if not isinstance(expected, Detections):
        np.testing.assert_allclose(outputs[0][0], expected, atol=1e-4)
        return
    assert len(expected.scores) > 5
    np.testing.assert_allclose(outputs[1][:5], expected.scores[:5], atol=1e-4)
    assert np.abs(outputs[0] - expected.xyxy[0]).max(axis=1).min() < 0.05


@pytest.mark.parametrize("engine", ["openvino", "torch"])
def test_a_block_may_hold_more_boxes_than_an_image(detector_run, tmp_path, engine):
    run = RunFolder(shutil.copytree(detector_run, tmp_path / "run"))
    write_json(run.spec, msgspec.structs.replace(run.read_spec(), limits=Limits(score_floor=0, max_detections=20)))
    pictures = [np.asarray(texture(0, size)) for size in ((160, 160), (640, 640), (704, 640))]
    found = Loader(engine=engine).load(run).run(pictures)
    assert [len(each.scores) for each in found] == [20, 20, 40]


def test_a_shape_gives_the_same_before_and_after_it_gets_a_graph_of_its_own(detector_run, smears):
    predictor = Loader(engine="openvino").load(RunFolder(detector_run))
    pixels = predictor.preprocessor.of_file(load(*smears).samples[0].image).pixels
    _, first, *_, last = predictor.run([pixels[:64], *[pixels] * 30])
    assert predictor.backend._compiled.cache_info().currsize == 3  # the first shape, any shape, and the common one
    np.testing.assert_allclose(first.scores[:10], last.scores[:10], atol=1e-5)


def test_a_model_that_cannot_be_exported_says_so(bench, svm_run, tmp_path):
    assert "cannot be exported" in bench("export", f"run={svm_run}", f"out={tmp_path}", fails=True)
    assert not (tmp_path / "model.onnx").exists()
