"""A stand-in for the PCMMD release: its real layout, fold lists, file names and diagnoses, with generated photos.

python perf/pcmmd_copy.py <folder with the release's fragments> <data root> [long side]

The labels are those of the generated photos. No score on this copy is a PCMMD score.
"""

import csv
import json
import shutil
import sys
import unicodedata
from pathlib import Path

import numpy as np
from PIL import Image

from bench.data.smears import PLAIN_SETUPS, Smear

WIDTH, HEIGHT = PLAIN_SETUPS[0].size
TOP = "PCMMD Plasma Cells for Multiple Myeloma Diagnosis"


def write_copy(fragments, root, long_side=WIDTH, every=1):
    """`every` keeps one photo in so many."""
    data, real = root / "pcmmd" / TOP / TOP / "data", fragments / "data/detection"
    (data / "detection/patients").mkdir(parents=True)
    for file in (*real.glob("*.yaml"), real / "patients/diagnosis.csv"):
        shutil.copyfile(file, data / "detection" / file.relative_to(real))
    shares = {}
    for file in sorted(real.glob("split_?.txt")):
        names = file.read_text("utf-8").splitlines()[::every]
        (data / "detection" / file.name).write_text("\n".join(names), "utf-8")
        shares |= dict.fromkeys(names, 0.46)
    with (fragments / "patient_image_counts.csv").open(encoding="utf-8") as table:
        for row in list(csv.DictReader(table))[::every]:
            shares[f"patients/patient {row['patient']}/images/{row['name']}.jpg"] = (
                0.38 if int(row["patient"]) <= 5 else 0.07
            )
    for seed, (name, share) in enumerate(shares.items()):
        smear, photo = (
            Smear(np.random.RandomState(seed), PLAIN_SETUPS[0]),
            data / "detection" / unicodedata.normalize("NFC", name),
        )
        rows = smear.populate(share)
        image = Image.fromarray(smear.photograph(np.ones(3), np.full(3, 0.92)))
        _save(image.resize((long_side, long_side * HEIGHT // WIDTH)), photo, turned=seed % 3 == 0)
        label = photo.parents[1] / "labels" / f"{photo.stem}.txt"
        label.parent.mkdir(exist_ok=True)
        label.write_text("".join(rows).strip())
        for number, row in enumerate(rows if name.startswith("train") else [], start=1):
            _write_cell(image, row, data / "segmentation", f"{photo.stem}_p_{number}", outlined=number > 1)
    return root


def _save(image, path, turned=False):
    """Phones store many photos on their side."""
    exif = Image.Exif()
    exif[274] = 6 if turned else 1
    path.parent.mkdir(parents=True, exist_ok=True)
    (image.rotate(90, expand=True) if turned else image).save(path, quality=90, exif=exif)


def _write_cell(image, row, folder, name, outlined):
    kind, x, y, width, height = np.array(row.split(), float) * (1, WIDTH, HEIGHT, WIDTH, HEIGHT)
    folder /= "non-plasma cells" if kind else "plasma cells"
    _save(
        image.crop((x - width / 2, y - height / 2, x + width / 2, y + height / 2)).resize((128, 128)),
        folder / "images" / f"{name}.jpg",
    )
    shapes = [{"label": "cell", "shape_type": "polygon", "points": [[64, 0], [127, 64], [64, 127], [0, 64]]}] * outlined
    (folder / "masks").mkdir(exist_ok=True)
    (folder / "masks" / f"{name}.json").write_text(
        json.dumps({"version": "0.4.15", "shapes": shapes, "imagePath": f"{name}.jpg"})
    )


if __name__ == "__main__":
    write_copy(Path(sys.argv[1]), Path(sys.argv[2]), *map(int, sys.argv[3:]))
