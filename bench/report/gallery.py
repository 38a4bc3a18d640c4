"""Pictures of a model's mistakes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest

import cv2
import numpy as np

from bench.core.dataset import Sample
from bench.core.geometry import box_iou
from bench.imaging.decode import decode, scaled_size
from bench.report.document import Captioned
from bench.scoring.classification import ClassificationRecords
from bench.scoring.detection import DetectionRecords
from bench.scoring.scorer import Records
from bench.scoring.suspects import Suspect

Explain = Callable[[Sample, str, str], tuple[np.ndarray, np.ndarray] | None]  # as a pipeline's `heat_map`

LABEL_COLOUR, PREDICTION_COLOUR, MISTAKE_COLOUR = (0, 150, 60), (255, 150, 0), (230, 0, 30)
LEGEND = "Labels are green, predictions orange, and the mistake in a close-up red."
_SHOWN, _SHOWN_PER_IMAGE = 12, 2
_CLOSE_UP, _WHOLE = 256, 480


def picture(sample: Sample, long_side: int = _CLOSE_UP) -> np.ndarray:
    return decode([sample.image], long_side)[0]


def mistakes(records: Records, explain: Explain | None = None) -> dict[str, list[Captioned]]:
    if isinstance(records, ClassificationRecords):
        return _with_heat_maps(records, _worst_of_each_kind(records)[: 2 * _SHOWN], explain)
    cell_of, false_alarms, misses = records.errors()
    on_cell = np.flatnonzero(cell_of >= 0)
    confused = on_cell[records.matches.found.classes[on_cell] != records.matches.cells.classes[cell_of[on_cell]]]
    return {
        "Worst misses": _misses(records, misses),
        "Most confident false alarms": _detections(records, false_alarms, cell_of),
        "Most confident wrong classes": _detections(records, confused, cell_of),
    }


def _worst_of_each_kind(records: ClassificationRecords) -> list[int]:
    """Kinds of mistake take turns: calls of a rare class are less confident, and would never be shown."""
    by_kind = defaultdict(list)
    for at in np.argsort(-records.confidence, kind="stable").tolist():
        if records.true[at] != records.predicted[at]:
            by_kind[records.true[at], records.predicted[at]].append(at)
    return [at for turn in zip_longest(*by_kind.values()) for at in turn if at is not None]


def _with_heat_maps(records: ClassificationRecords, wrong: Sequence[int], explain: Explain | None) -> dict:
    title, pictures = "Most confident mistakes", []
    for at in wrong:
        pixels, caption = whole_image(records, at)
        called, true = records.classes[records.predicted[at]], records.classes[records.true[at]]
        if explained := explain and explain(records.samples[at], called, true):
            seen, heat = explained
            size = scaled_size((seen.shape[1], seen.shape[0]), _CLOSE_UP)
            seen, heat = cv2.resize(seen, size), cv2.resize(heat / max(heat.max(), 1e-9), size)
            pixels = np.hstack([seen, heat_overlay(seen, heat)])
            title = "Most confident mistakes, each beside a heat map of what spoke for the wrong class"
        pictures.append((pixels, caption))
    return {title: pictures}


def heat_overlay(pixels: np.ndarray, level: np.ndarray) -> np.ndarray:
    """`level` runs from 0, which leaves the picture in grey, to 1, which is yellow."""
    heat = cv2.applyColorMap((255 * level.clip(0, 1)).astype(np.uint8), cv2.COLORMAP_PLASMA)[..., ::-1]
    opacity = np.minimum(0.6, 1.5 * level.clip(0, 1))[..., None]
    return (opacity * heat + (1 - opacity) * pixels.mean(axis=2, keepdims=True)).astype(np.uint8)


def suspect_pictures(records: Records, suspects: Sequence[Suspect]) -> list[Captioned]:
    pictures = []
    for suspect in suspects[: 2 * _SHOWN]:
        caption = f"labelled {suspect.label}, seems {suspect.suggested} ({suspect.doubt:.2f})"
        if isinstance(records, DetectionRecords):
            pictures.append(_close_up(records, suspect.image, np.array(suspect.box), caption))
        else:
            pictures.append(
                (picture(records.samples[suspect.image]), f"{caption}\n{records.samples[suspect.image].id}")
            )
    return pictures


def example_pictures(records: Records, count: int = 6) -> list[Captioned]:
    return [whole_image(records, at) for at in np.unique(np.linspace(0, len(records.samples) - 1, count).astype(int))]


def whole_image(records: Records, image: int) -> Captioned:
    sample = records.samples[image]
    if isinstance(records, DetectionRecords):
        return _drawn(records, image, (0, 0, *sample.size), _WHOLE), sample.id
    true, said = records.classes[records.true[image]], records.classes[records.predicted[image]]
    return picture(sample), f"{true}, called {said} ({records.confidence[image]:.2f})\n{sample.id}"


def _misses(records: DetectionRecords, misses: np.ndarray) -> list[Captioned]:
    """Those that the model came least close to finding go first."""
    matches = records.matches
    best_score = np.zeros(len(matches.cells))
    np.maximum.at(best_score, matches.pairs.cell, matches.found.scores[matches.pairs.detection])
    pictures = []
    for cell in _varied(misses[np.argsort(best_score[misses], kind="stable")], matches.cell_image):
        caption = f"{records.classes[matches.cells.classes[cell]]}, best score {best_score[cell]:.2f}"
        pictures.append(_close_up(records, matches.cell_image[cell], matches.cells.xyxy[cell], caption))
    return pictures


def _detections(records: DetectionRecords, wrong: np.ndarray, cell_of: np.ndarray) -> list[Captioned]:
    matches, pictures = records.matches, []
    for at in _varied(wrong, matches.found_image):
        image, box = matches.found_image[at], matches.found.xyxy[at]
        caption = f"called {records.classes[matches.found.classes[at]]} ({matches.found.scores[at]:.2f})"
        if cell_of[at] >= 0:
            caption = f"{records.classes[matches.cells.classes[cell_of[at]]]}, {caption}"
        else:
            caption += f", best IoU {box_iou(box, records.samples[image].boxes.xyxy).max(initial=0):.2f}"
        pictures.append(_close_up(records, image, box, caption))
    return pictures


def _varied(ranked: Iterable[int], image_of: np.ndarray) -> list[int]:
    """The first few, without letting one bad image fill the gallery."""
    chosen: list[int] = []
    for at in ranked:
        if len(chosen) == _SHOWN:
            break
        if np.count_nonzero(image_of[chosen] == image_of[at]) < _SHOWN_PER_IMAGE:
            chosen.append(at)
    return chosen


def _close_up(records: DetectionRecords, image: int, box: np.ndarray, caption: str) -> Captioned:
    sample = records.samples[image]
    side = int(min(max(3 * max(box[2:] - box[:2]), 64), *sample.size))
    left, top = np.clip((box[:2] + box[2:] - side) / 2, 0, np.array(sample.size) - side).astype(int).tolist()
    return _drawn(records, image, (left, top, left + side, top + side), _CLOSE_UP, box), f"{caption}\n{sample.id}"


def _drawn(
    records: DetectionRecords,
    image: int,
    region: tuple[int, int, int, int],
    long_side: int,
    mistake: np.ndarray | None = None,
) -> np.ndarray:
    sample, matches = records.samples[image], records.matches
    pixels = np.array(decode([replace(sample.image, region=region)], long_side)[0])
    scale = pixels.shape[1] / (region[2] - region[0])
    found = matches.found.xyxy[records.kept() & (matches.found_image == image)]
    draw_boxes(pixels, (sample.boxes.xyxy - region[:2] * 2) * scale, LABEL_COLOUR)
    draw_boxes(pixels, (found - region[:2] * 2) * scale, PREDICTION_COLOUR)
    if mistake is not None:
        draw_boxes(pixels, (mistake[None] - region[:2] * 2) * scale, MISTAKE_COLOUR, thickness=2)
    return pixels


def draw_boxes(pixels: np.ndarray, xyxy: np.ndarray, colour: tuple[int, int, int], thickness: int = 1) -> None:
    for x1, y1, x2, y2 in xyxy.clip(-9, 9999).round().astype(int).tolist():
        cv2.rectangle(pixels, (x1, y1), (x2, y2), colour, thickness)
