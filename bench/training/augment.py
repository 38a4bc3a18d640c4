"""Augmentation. This is the only module that imports albumentations."""

import os
import warnings
from collections.abc import Sequence

import cv2
import numpy as np

from bench.core.dataset import Boxes
from bench.core.errors import UserError
from bench.core.geometry import area, centres
from bench.imaging.batching import PAD_COLOUR
from bench.imaging.optics import through_cheap_optics
from bench.imaging.stain import bare_slide, lamp_of, relit, restain, restain_by_part, with_any_hues, with_gamma
from bench.training.settings import AugmentSettings

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # else importing it asks PyPI for news
import albumentations

_DIMMEST_SLIDE = 150
_MIN_VISIBLE = 0.3  # of a cell's box, for it to stay labelled

Picture = tuple[np.ndarray, Boxes]


class Augmenter:
    def __init__(self, settings: AugmentSettings, of_leukocytes: bool = False) -> None:
        self.settings, self.of_leukocytes = settings, of_leukocytes
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("error", "Argument")  # a misspelt one would be ignored
                steps = [getattr(albumentations, name)(**options) for name, options in settings.transforms.items()]
        except (AttributeError, TypeError, ValueError, UserWarning) as error:
            raise UserError(
                f"augment={settings.name}: a transform or argument is not albumentations': {error}"
            ) from error
        moves_boxes = any(isinstance(step, albumentations.DualTransform) for step in steps)
        boxes = albumentations.BboxParams(
            "pascal_voc", min_visibility=_MIN_VISIBLE, clip=True, filter_invalid_bboxes=True, check_each_transform=False
        )
        self._pipeline = albumentations.Compose(steps, boxes if moves_boxes else None)

    def __call__(self, pixels: np.ndarray, boxes: Boxes, rng: np.random.Generator) -> Picture:
        if self.settings.eyepiece and len(boxes) and rng.random() < self.settings.eyepiece:
            pixels, boxes = through_an_eyepiece(pixels, boxes, rng)
        pixels = self._recoloured(pixels, rng)
        self._pipeline.set_random_seed(int(rng.integers(2**31)))
        result = self._pipeline(image=pixels, bboxes=np.column_stack([boxes.xyxy, boxes.classes]).astype(np.float32))
        rows = np.asarray(result["bboxes"]).reshape(-1, 5)
        return self._refocused(result["image"], rng), Boxes.of(rows[:, :4], rows[:, 4].round())

    def _recoloured(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if not (self.of_leukocytes and self.settings.any_hues):
            return self._restained(pixels, rng)
        # The others stay as they are, so a model learns to trust its own lab's colours, and elsewhere to go by shape.
        if rng.random() < self.settings.any_hues:
            return with_any_hues(self._restained(pixels, rng), rng)
        return pixels

    def _restained(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        settings = self.settings
        if self.of_leukocytes and rng.random() < settings.stain_by_part:
            pixels = restain(restain_by_part(pixels, rng), rng, settings.stain / 2)
        elif settings.stain and rng.random() < 0.8:
            pixels = restain(pixels, rng, settings.stain)
        if settings.gamma and rng.random() < 0.8:
            pixels = with_gamma(pixels, np.exp(rng.uniform(-settings.gamma, settings.gamma)))
        if settings.lamp and rng.random() < 0.5:
            # Around white, since levelling undoes any lamp but one that overexposes a channel.
            lamp = 255 * (1 + settings.lamp * rng.uniform(-1, 1, 3))
            pixels = relit(pixels, lamp / np.maximum(256 * np.exp(-bare_slide(pixels)), _DIMMEST_SLIDE))
        return pixels

    def _refocused(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """albumentations' own sharpening takes several times as long."""
        settings, unit = self.settings, max(pixels.shape) / 100
        if self.of_leukocytes and settings.cheap_optics:
            pixels = through_cheap_optics(pixels, rng)
        if settings.blur and rng.random() < 0.5:
            pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.1, 1) * settings.blur * unit)
        if settings.sharpen and rng.random() < 0.3:
            amount = rng.uniform(0.4, 1) * settings.sharpen
            soft = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.7, 2.5))
            pixels = cv2.addWeighted(pixels, 1 + amount, soft, -amount, 0)
        return pixels


def through_an_eyepiece(pixels: np.ndarray, boxes: Boxes, rng: np.random.Generator) -> Picture:
    """A circle of the picture amid bare slide, which is how a model is shown an eyepiece's field of view."""
    height, width = pixels.shape[:2]
    middle, radius = (width // 2, height // 2), round(rng.uniform(0.48, 0.6) * min(width, height))
    is_lit = cv2.circle(np.zeros((height, width), np.uint8), middle, radius, [1], cv2.FILLED)
    shown = cv2.copyTo(pixels, is_lit, np.full_like(pixels, lamp_of(pixels)))
    return shown, boxes[np.hypot(*(centres(boxes.xyxy) - middle).T) < radius]


def mosaic(pictures: Sequence[Picture], rng: np.random.Generator) -> Picture:
    """Four fields around a random point, at the size of the first. None is rescaled: a cell's size is evidence."""
    canvas = np.full_like(pictures[0][0], PAD_COLOUR)
    height, width = canvas.shape[:2]
    x, y = (rng.uniform(0.3, 0.7, 2) * (width, height)).astype(int)
    quarters = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
    xyxy, classes = [], []
    for (pixels, boxes), (left, top, right, bottom) in zip(pictures, quarters, strict=True):
        size = np.minimum((right - left, bottom - top), pixels.shape[1::-1])
        start = rng.integers(0, pixels.shape[1::-1] - size, endpoint=True)
        piece = pixels[start[1] : start[1] + size[1], start[0] : start[0] + size[0]]
        canvas[top : top + size[1], left : left + size[0]] = piece
        visible = cut_boxes(boxes, start, size)
        xyxy.append(visible.xyxy + np.tile((left, top), 2))
        classes.append(visible.classes)
    return canvas, Boxes.of(np.concatenate(xyxy), np.concatenate(classes))


def cut_boxes(boxes: Boxes, start: np.ndarray, size: np.ndarray) -> Boxes:
    """The cells that a window shows enough of, in its own pixels."""
    cut = np.clip(boxes.xyxy - np.tile(start, 2), 0, np.tile(size, 2))
    return Boxes.of(cut, boxes.classes)[area(cut) > _MIN_VISIBLE * area(boxes.xyxy)]
