"""The differential count's accuracy, from photo to named cell, on BCCD's test photos with one white cell each.

python perf/differential.py <data root> <BCCD detector's run> <leukocyte classifier's run>

The boxes are BCCD's, and the classes those of Tsutsui et al.'s cut-outs in <data root>/bccd_leukocytes.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import inputs

import bench


def write_labelled(root, folder):
    bccd, kinds = inputs.dataset("bccd", root), sorted(path.name for path in root.glob("bccd_leukocytes/*/"))
    folder.mkdir()
    (folder / "classes.txt").write_text("\n".join(kinds))
    for sample in bccd.split("test"):
        boxes = sample.boxes.xyxy[sample.boxes.classes == bccd.classes.index("WBC")] / (sample.size * 2)
        cut_outs = list(root.glob(f"bccd_leukocytes/*/{sample.image.path.stem}_*.jpg"))
        if len(boxes) == len(cut_outs) == 1:
            (x1, y1, x2, y2), kind = boxes[0], kinds.index(cut_outs[0].parent.name)
            photo = Path(shutil.copy(sample.image.path, folder))
            photo.with_suffix(".txt").write_text(f"{kind} {(x1 + x2) / 2} {(y1 + y2) / 2} {x2 - x1} {y2 - y1}\n")
    return folder


if __name__ == "__main__":
    root, detector, classifier = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        both = bench.combine(detector=detector, classifier=classifier, data_root=root, out=Path(scratch, "both"))
        dataset = {"format": "yolo", "path": write_labelled(root, Path(scratch, "labelled"))}
        only_white_cells = {"RBC": None, "Platelets": None}
        result = bench.test(both, dataset=dataset, class_map=only_white_cells, out=Path(scratch, "test"))
        print(result, result.metrics["test"]["confusion"], sep="\n")
