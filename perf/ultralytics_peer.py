"""Trains Ultralytics' YOLOv8n from scratch as a black box, and writes COCO results for validation and test.

python perf/ultralytics_peer.py <data.yaml> <out> <training options as JSON>
"""

import json
import os
import sys
import time
from pathlib import Path

os.environ["YOLO_OFFLINE"] = "1"
os.environ["OMP_NUM_THREADS"] = str(os.cpu_count())  # as installed, it leaves cores idle

import torch
from ultralytics import YOLO


def main(data, out, options):
    starts, rates = [], []

    def begin(trainer):
        torch.set_num_threads(os.cpu_count())
        starts.append(time.perf_counter())

    def end(trainer):
        rates.append(len(trainer.train_loader.dataset) / (time.perf_counter() - starts[-1]))

    model = YOLO("yolov8n.yaml")
    model.add_callback("on_train_epoch_start", begin)
    model.add_callback("on_train_epoch_end", end)
    # Its plots would fetch a font; leaving them out only makes it faster.
    model.train(data=data, project=out.absolute(), name="run", exist_ok=True, pretrained=False, plots=False, **options)
    for split in ("val", "test"):
        results = model.predict(data.parent / "images" / split, imgsz=options["imgsz"], conf=0.001, verbose=False)
        rows = [
            {
                "image_id": Path(each.path).stem,
                "category_id": each.names[int(k)],
                "bbox": [x, y, x2 - x, y2 - y],
                "score": p,
            }
            for each in results
            for x, y, x2, y2, p, k in each.boxes.data.tolist()
        ]
        (out / f"{split}.json").write_text(json.dumps(rows))
    (out / "rates.json").write_text(json.dumps(rates))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), json.loads(sys.argv[3]))
