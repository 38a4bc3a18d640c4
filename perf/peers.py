"""The peers, as black boxes, each with all cores: python perf/peers.py <function> <arguments>"""

import os
import sys
from pathlib import Path

os.environ |= {"YOLO_OFFLINE": "1", "OPENVINO_TELEMETRY_OPTOUT": "1", "OMP_NUM_THREADS": str(os.cpu_count())}
sys.modules["openvino.tools.ovc"] = None  # as ours does, which also keeps its telemetry client out


def _all_cores():
    import torch

    torch.set_num_threads(os.cpu_count())


def convert(run, target, size):
    """Our YOLOv8n's weights in Ultralytics' network, and its OpenVINO export of them."""
    import json

    import torch
    from safetensors.torch import load_file
    from ultralytics import YOLO
    from ultralytics.nn.tasks import DetectionModel

    from zoo.yolo.checkpoint import read_checkpoint

    classes = json.loads(Path(run, "model.json").read_text())["classes"]
    network, ours = (
        DetectionModel("yolov8n.yaml", nc=len(classes), verbose=False),
        load_file(Path(run, "model.safetensors")),
    )
    network.names = dict(enumerate(classes))
    torch.save({"model": network}, target)
    for name, theirs in zip(read_checkpoint(Path(target))[0], network.state_dict().values(), strict=True):
        theirs.copy_(ours[name].reshape(theirs.shape))
    torch.save({"model": network, "train_args": {}}, target)
    del sys.modules["openvino.tools.ovc"]
    YOLO(target).export(format="openvino", imgsz=[int(size), int(size) * 3 // 4], verbose=False)


def untrained(target):
    """It finds nothing, which only spares it time."""
    from ultralytics import YOLO

    YOLO("yolov8n.yaml").save(target)


def predict(weights, source):
    from ultralytics import YOLO

    model = YOLO(weights, task="detect")
    model.add_callback("on_predict_start", lambda _: _all_cores())
    size = 640 if weights.endswith(".pt") else (640, 480)
    print(sum(len(each.boxes) for each in model.predict(source, imgsz=size, stream=True, verbose=False)))


def sahi(weights, image, side, overlap):
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    model = AutoDetectionModel.from_pretrained("ultralytics", model_path=weights, image_size=int(side), device="cpu")
    model.model.add_callback("on_predict_start", lambda _: _all_cores())
    slices = {f"slice_{axis}": int(side) for axis in ("height", "width")}
    slices |= {f"overlap_{axis}_ratio": int(overlap) / int(side) for axis in ("height", "width")}
    print(
        len(
            get_sliced_prediction(image, model, **slices, perform_standard_pred=False, verbose=0).object_prediction_list
        )
    )


def _timm_loader(folder, training):
    import timm.data

    dataset = timm.data.create_dataset("", folder, split="train" if training else "validation")
    options = {"scale": (0.6, 1), "vflip": 0.5} if training else {"crop_pct": 1}
    return timm.data.create_loader(
        dataset, 160, 32, training, use_prefetcher=False, num_workers=1, persistent_workers=False, **options
    )


def timm_train(folder, weights, epochs):
    """timm's own loader and a plain loop, validating after each epoch."""
    import timm
    import torch

    model = timm.create_model("mobilenetv2_100", pretrained=True, num_classes=5)
    loader = _timm_loader(f"{folder}/train", training=True)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.001, int(epochs) * len(loader))
    for _ in range(int(epochs)):
        for images, labels in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model.train()(images), labels).backward()
            optimizer.step()
            schedule.step()
        _accuracy(model, f"{folder}/val")
    torch.save(model.state_dict(), weights)
    print(_accuracy(model, f"{folder}/test"))


def timm_predict(folder, weights):
    import timm
    import torch

    model = timm.create_model("mobilenetv2_100", num_classes=5)
    model.load_state_dict(torch.load(weights))
    print(_accuracy(model, folder))


def _accuracy(model, folder):
    import torch

    with torch.inference_mode():
        right = [model.eval()(images).argmax(dim=1) == labels for images, labels in _timm_loader(folder, False)]
    return torch.cat(right).float().mean().item()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
