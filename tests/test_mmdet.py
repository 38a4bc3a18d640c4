"""Run by .ci/mmdet, with the two MMDetection configs of test_zoo.py."""

import pytest
import torch
from helpers import QUICK, read_json

from bench.inference.engines.torch_backend import read_weights

pytest.importorskip("mmdet")


def test_rtmdet_learns_and_loads_only_with_trust(bench, smears, tmp_path):
    bench("model=rtmdet_tiny", *smears, *QUICK, "image_size=160", "trainer.max_epochs=50", f"out={tmp_path / 'run'}")
    assert read_json(tmp_path / "run/metrics.json")["test"]["map50"] > 0.3
    assert "trust=true" in bench("test", f"run={tmp_path / 'run'}", *smears, fails=True)
    bench("test", f"run={tmp_path / 'run'}", *smears, "trust=true")


@pytest.mark.parametrize(
    "config",
    [
        "faster_rcnn/faster-rcnn_r18_fpn_8xb8-amp-lsj-200e_coco.py",
        "yolox/yolox_nano_8xb8-300e_coco.py",
        "detr/detr_r18_8xb2-500e_coco.py",
    ],
)
def test_other_kinds_of_detector_train(bench, smears, tmp_path, config):
    bench("model=mmdet", f"model.config={config}", *smears, *QUICK, "image_size=128", f"out={tmp_path}")
    assert read_json(tmp_path / "metrics.json")["test"]["images"] == 16


def test_an_mmengine_checkpoint_starts_a_model(bench, smears, tmp_path):
    from mmengine.logging import HistoryBuffer

    keys = ["model=rtmdet_tiny", *smears, *QUICK, "trainer.lr=0"]
    bench(*keys, "seed=1", f"out={tmp_path / 'a'}")
    first = read_weights(tmp_path / "a/model.safetensors")
    state = {name.removeprefix("detector."): tensor for name, tensor in first.items()}
    torch.save({"state_dict": state, "message_hub": {"loss": HistoryBuffer([1.0], [1])}}, tmp_path / "coco.pth")
    bench(*keys, f"pretrained={tmp_path / 'coco.pth'}", f"out={tmp_path / 'b'}")
    stem = "detector.backbone.stem.0.conv.weight"
    torch.testing.assert_close(read_weights(tmp_path / "b/model.safetensors")[stem], first[stem])
