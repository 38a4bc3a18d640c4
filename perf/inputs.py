"""Large inputs made from real images: phone-sized photos of smears, and a slide with one known hotspot."""

import json
import math
import shutil

import cv2
import numpy as np
import tifffile

from bench.config.invocation import Invocation
from bench.core.files import typed
from bench.data.loading import load_dataset
from bench.data.settings import DataSource
from bench.imaging.photo import Photo

PHOTO = (3456, 4608)
SLIDE_MPP, PATCH = 0.455, 256
DENSE_AT, DENSE_MM2, DENSE_MITOSES = (0.68, 0.37), 1.0, 60


def dataset(name, root):
    config = Invocation("audit", [f"dataset={name}", f"data_root={root}"]).composed.config
    return load_dataset(typed(config, DataSource))


def write_photos(bccd, folder, count, distinct=24):
    """A YOLO set. Each photo joins parts of four test fields, enlarged and given a sensor's grain."""
    rng, test = np.random.default_rng(0), bccd.split("test")
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True)
    (folder / "classes.txt").write_text("\n".join(bccd.classes))
    for number in range(count):
        image, label = folder / f"images/{number}.jpg", folder / f"labels/{number}.txt"
        if number >= distinct:
            earlier = number % distinct
            image.write_bytes((folder / f"images/{earlier}.jpg").read_bytes() + bytes(number))
            shutil.copyfile(folder / f"labels/{earlier}.txt", label)
            continue
        canvas, rows = np.empty((1280, 960, 3), np.uint8), []
        for at in range(4):
            sample, x, y = test[(4 * number + at) % len(test)], at % 2 * 480, at // 2 * 640
            canvas[y : y + 640, x : x + 480] = Photo(sample.image).view(640).transpose(1, 0, 2)
            for k, (y1, x1, y2, x2) in zip(sample.boxes.classes, sample.boxes.xyxy, strict=True):
                rows.append(
                    f"{k} {(x + (x1 + x2) / 2) / 960} {(y + (y1 + y2) / 2) / 1280} {(x2 - x1) / 960} {(y2 - y1) / 1280}"
                )
        grain = cv2.resize(rng.integers(0, 9, (PHOTO[1] // 2, PHOTO[0] // 2, 3), np.uint8), PHOTO)
        cv2.imwrite(str(image), cv2.add(cv2.resize(canvas, PHOTO), grain)[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 92])
        label.write_text("\n".join(rows))
    return folder


def resized_run(run, folder, image_size):
    """The same weights at another input size. They keep the precision trial of their own size."""
    shutil.copytree(run, folder, ignore=shutil.ignore_patterns("checkpoints"))
    spec = json.loads((folder / "model.json").read_text())
    spec["preprocessing"]["image_size"] = image_size
    (folder / "model.json").write_text(json.dumps(spec))
    return folder


def write_slide(atypia14, path, side):
    """Mitosis-free patches of the test frames, and in one circle, patches with a mitosis."""
    rng, free, mitotic = np.random.default_rng(0), [], []
    for sample in atypia14.split("test"):
        pixels, points = Photo(sample.image).view(max(sample.size)), (sample.boxes.xyxy[:, :2] + 15).astype(int)
        for x in range(0, sample.size[0] - PATCH + 1, PATCH):
            for y in range(0, sample.size[1] - PATCH + 1, PATCH):
                if not (np.abs(points - (x + PATCH / 2, y + PATCH / 2)) < PATCH / 2 + 20).all(axis=1).any():
                    free.append(pixels[y : y + PATCH, x : x + PATCH])
        for x, y in np.clip(points - PATCH // 2, 0, np.array(sample.size) - PATCH):
            mitotic.append(pixels[y : y + PATCH, x : x + PATCH])
    count, centre = side // PATCH, np.multiply(DENSE_AT, side)
    patches, chosen = free + mitotic, rng.integers(len(free), size=(count, count))
    distance = np.hypot(*((np.indices((count, count))[::-1] + 0.5) * PATCH - centre[:, None, None]))
    inside = rng.permutation(np.argwhere(distance < 1000 * math.sqrt(DENSE_MM2 / math.pi) / SLIDE_MPP))[:DENSE_MITOSES]
    chosen[tuple(inside.T)] = len(free) + rng.permutation(len(mitotic))[: len(inside)]
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for shrink in (1, 4, 16):
            small = np.array(
                [cv2.resize(each, (PATCH // shrink,) * 2, interpolation=cv2.INTER_AREA) for each in patches]
            )
            padded = np.pad(chosen, (0, -count % shrink))
            blocks = (
                padded[y : y + shrink, x : x + shrink] for y in range(0, count, shrink) for x in range(0, count, shrink)
            )
            file.write(
                (small[block].transpose(0, 2, 1, 3, 4).reshape(PATCH, PATCH, 3) for block in blocks),
                shape=(count * PATCH // shrink,) * 2 + (3,),
                dtype=np.uint8,
                tile=(PATCH, PATCH),
                compression="jpeg",
                compressionargs={"level": 92},
                subfiletype=int(shrink > 1),
                resolution=(1e4 / SLIDE_MPP / shrink,) * 2,
                resolutionunit="CENTIMETER",
            )
