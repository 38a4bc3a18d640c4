"""YOLOv8, written from its architecture, and its neck and head on any timm backbone."""

from zoo.yolo.models import YoloTimm, YoloV8

__all__ = ["YoloTimm", "YoloV8"]
