"""Our YOLOv8 against Ultralytics as a black box: only its inputs and outputs are used."""

import copy
import os
import subprocess
import sys

import pytest
import torch

from bench.core.errors import UserError
from bench.core.model import Targets
from zoo.yolo import YoloV8
from zoo.yolo.loss import yolo_loss


def reference(scale, classes):
    from ultralytics import YOLO
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import DetectionModel

    torch.manual_seed(0)
    model = DetectionModel(f"yolov8{scale}.yaml", nc=classes, verbose=False)
    model.args = get_cfg()
    with torch.no_grad():  # as if trained: fresh weights give the same output everywhere
        for name, tensor in model.named_parameters():
            if name.endswith("bias"):
                tensor.normal_(0, 0.5)
            if name.startswith("model.22.cv2") and name.endswith(".2.bias"):
                tensor.add_(-0.5 * torch.arange(16).repeat(4))
        for _ in range(20):
            model(torch.rand(2, 3, 64, 64))
    wrapper = YOLO("yolov8n.yaml")
    wrapper.model, wrapper.ckpt = model, {}
    return wrapper


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    def save(scale, classes):
        wrapper, file = reference(scale, classes), tmp_path_factory.mktemp("weights") / "saved.pt"
        wrapper.save(file)
        return copy.deepcopy(wrapper.model).half().float(), str(file)

    return save


def batch(seed, smallest):
    generator = torch.Generator().manual_seed(seed)
    sizes = smallest + 50 * torch.rand(3, 7, 2, generator=generator) ** 2
    corners = torch.rand(3, 7, 2, generator=generator) * (torch.tensor([160, 128]) - sizes)
    classes = torch.randint(3, (3, 7), generator=generator)
    classes[1, 3:], classes[2] = -1, -1
    boxes = torch.cat([corners, corners + sizes], dim=-1) * (classes >= 0)[..., None]
    return torch.rand(3, 3, 128, 160, generator=generator), Targets(boxes, classes)


@pytest.mark.parametrize(("scale", "count"), [("n", 3_157_200), ("s", 11_166_560), ("m", 25_902_640)])
def test_parameter_counts_at_80_classes(scale, count):
    assert YoloV8(80, False, scale).size() == count


@pytest.mark.parametrize(("scale", "classes"), [("n", 80), ("n", 3), ("s", 3), ("m", 2)])
def test_equal_outputs_from_equal_weights(saved, scale, classes):
    theirs, file = saved(scale, classes)
    images = batch(0, 20)[0]
    with torch.no_grad():
        expected = theirs.eval()(images)[0].transpose(1, 2)
        output = YoloV8(classes, file, scale).eval()(images)
    centres, sizes = expected[..., :2], expected[..., 2:4]
    torch.testing.assert_close(
        output.boxes, torch.cat([centres - sizes / 2, centres + sizes / 2], -1), atol=0.01, rtol=0
    )
    torch.testing.assert_close(output.class_logits.sigmoid(), expected[..., 4:], atol=1e-4, rtol=0)


@pytest.mark.parametrize("smallest", [20, 3])
def test_equal_losses_from_equal_weights(saved, smallest):
    theirs, file = saved("n", 3)
    ours = YoloV8(3, file)
    for seed in range(4):
        images, targets = batch(seed, smallest)
        image, cell = (targets.classes >= 0).nonzero(as_tuple=True)
        boxes = targets.boxes[image, cell] / torch.tensor([160, 128, 160, 128])
        rows = torch.cat([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]], dim=1)
        labels = {"batch_idx": image.float(), "cls": targets.classes[image, cell, None].float(), "bboxes": rows}
        expected = theirs.train().loss({"img": images, **labels})[0] / len(images)
        torch.testing.assert_close(torch.stack([*ours.loss(images, targets).values()]), expected, atol=0, rtol=1e-4)


def test_the_loss_compiles_as_one_graph():
    images, targets = batch(0, 10)
    output = YoloV8(3, False)(images)
    compiled = torch.compile(yolo_loss, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(output, targets), yolo_loss(output, targets))


def test_coco_weights_start_a_model_with_other_classes(saved, monkeypatch):
    theirs, file = saved("n", 80)
    asked = []
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *name: asked.append(name) or file)
    model = YoloV8(3, True)
    assert asked == [("Ultralytics/YOLOv8", "yolov8n.pt")]
    assert (model.pretraining.data, model.pretraining.licence) == ("COCO", "AGPL-3.0")
    assert torch.equal(model.backbone.stem[0].weight, theirs.state_dict()["model.0.conv.weight"])
    assert model(torch.rand(2, 3, 64, 64)).class_logits.shape[-1] == 3


def test_weights_load_without_ultralytics(saved):
    program = "import sys; sys.modules['ultralytics'] = None; from zoo.yolo import YoloV8; YoloV8(3, sys.argv[1])"
    subprocess.run([sys.executable, "-c", program, saved("n", 80)[1]], check=True)


def test_weights_of_another_size_are_refused(saved):
    with pytest.raises(UserError, match="is not a YOLOv8s"):
        YoloV8(3, saved("n", 3)[1], "s")


def test_pickled_code_is_never_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": Payload()}, tmp_path / "weights.pt")
    with pytest.raises(UserError, match="Nothing in it was run"):
        YoloV8(3, str(tmp_path / "weights.pt"))
    assert not (tmp_path / "ran").exists()


def test_missing_weights_stop_the_run(monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(UserError, match="pretrained=false"):
        YoloV8(3, True)
