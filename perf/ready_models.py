"""zoo:blood at other scales, and on 16-megapixel eyepiece photos beside Ultralytics' detection alone.

python perf/ready_models.py <data root> <out> [<run in place of zoo:blood>]
"""

import sys
from collections import Counter
from pathlib import Path

import cv2
import inputs
import numpy as np
from suite import PEERS, Suite, compared, measure

import bench
from bench.core.geometry import centres, long_sides
from bench.imaging.photo import Photo

KINDS = ("white_cell", "red_cell", "platelet")  # the roles of TXL-PBC's classes
RED_CELL_WIDTHS = (16, 24, 48, 100, 200, 400)
RED_CELL_IN_AN_EYEPIECE = 130  # 7.5 µm, in a field of 0.2 mm that fills the photo's width


def at_width(sample, width):
    """The image and its boxes, resized so that its red cells are this wide."""
    boxes = sample.boxes
    zoom = width / np.median(long_sides(boxes.xyxy[boxes.classes == KINDS.index("red_cell")]))
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    return cv2.resize(Photo(sample.image).view(max(sample.size)), None, None, zoom, zoom, method), boxes.xyxy * zoom


def eyepiece_photo(samples, rng):
    """Fields laid side by side within a lit circle, and the classes of the cells in it."""
    (width, height), classes = inputs.PHOTO, []
    canvas, middle, radius = np.zeros((height, width, 3), np.uint8), (width // 2, height // 2), width // 2
    side = min(min(at_width(sample, RED_CELL_IN_AN_EYEPIECE)[0].shape[:2]) for sample in samples)
    for y in range(middle[1] - radius, middle[1] + radius, side):
        for x in range(0, width, side):
            sample = samples[rng.integers(len(samples))]
            pixels, boxes = at_width(sample, RED_CELL_IN_AN_EYEPIECE)
            slot = canvas[y : y + side, x : x + side]
            slot[:] = pixels[: slot.shape[0], : slot.shape[1]]
            is_lit = np.hypot(*(centres(boxes) + np.subtract((x, y), middle)).T) < radius
            classes += sample.boxes.classes[is_lit & (centres(boxes) < side).all(axis=1)].tolist()
    canvas *= cv2.circle(np.zeros((height, width, 1), np.uint8), middle, radius, 1, -1)
    grain = cv2.resize(rng.integers(0, 9, (height // 2, width // 2, 3), np.uint8), inputs.PHOTO)
    return cv2.add(canvas, grain), classes


def show(name, model, images, true_classes):
    cells = [cell for image in images for cell in model.predict(image).photos[0].cells]
    found = Counter(model.roles[cell.label] for cell in cells)
    print(f"| {name} |", *(f"{found[kind]:,} of {true_classes.count(at):,} |" for at, kind in enumerate(KINDS)))


def main(root, out, run="zoo:blood"):
    model, suite = bench.load(run), Suite(Path(root).absolute(), Path(out).absolute())
    test = inputs.dataset("txl_pbc", root).split("test")
    test = [sample for sample in test if KINDS.index("red_cell") in sample.boxes.classes]
    print("| Photos | White cells | Red cells | Platelets |")
    for width in RED_CELL_WIDTHS:
        images = (at_width(sample, width)[0] for sample in test)
        show(f"Red cells of {width} px", model, images, [int(k) for sample in test for k in sample.boxes.classes])

    labs = sorted({sample.domain for sample in test})
    made = [eyepiece_photo([it for it in test if it.domain == lab], np.random.default_rng(0)) for lab in labs]
    encoded = [
        cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes() for pixels, _ in made
    ]
    show("Eyepiece", model, encoded, [k for _, classes in made for k in classes])
    for count in (10, 100):
        for at in range(count):
            (folder := suite.out / f"eyepiece-{count}" / str(at // 20)).mkdir(parents=True, exist_ok=True)
            (folder / f"{at}.jpg").write_bytes(encoded[at % len(encoded)])
    weights = suite.made("any.pt", lambda path: measure(PEERS, "untrained", path))
    tools = {
        "Ultralytics": lambda n: [PEERS, "predict", weights, suite.out / f"eyepiece-{n}/*/*.jpg"],
        "`predict`": lambda n: suite.bench("predict", f"run={run}", f"source={suite.out / f'eyepiece-{n}'}"),
    }
    compared("Eyepiece photos", (10, 100), tools, "a photo", rounds=2)


if __name__ == "__main__":
    main(*sys.argv[1:])
