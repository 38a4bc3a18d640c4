"""An audit's page."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from bench.core.dataset import Boxes, Sample
from bench.core.errors import counted, some
from bench.data.audit.checks import UNSPLIT, Audit, disputed_boxes
from bench.data.copies import Copy
from bench.report import plots
from bench.report.document import Captioned, Document, Table
from bench.report.gallery import LABEL_COLOUR, MISTAKE_COLOUR, draw_boxes, picture
from bench.report.wording import data_name, number

_PAIRS = {
    "copies_across_splits": "Copies and overlapping views across splits",
    "conflicting_labels": "Copies whose labels conflict",
    "reused": "Images that the other dataset has too",
    "copies_within_splits": "Copies and overlapping views within a split",
}
_PROBLEMS = {  # that bear on a score or stop a training
    "unreadable": ("image", "that cannot be read"),
    "shared_groups": ("patient", "in several splits"),
    "copies_across_splits": ("pair", "of copies or overlapping views across splits"),
    "conflicting_labels": ("pair", "of copies whose labels conflict"),
    "reused": ("pair", "shared with the other dataset"),
}
_SHOWN_PAIRS, _SHOWN_ROWS, _SIDE = 20, 200, 360
_OVERLAP_COLOUR = (20, 90, 220)


def audit_document(audit: Audit) -> Document:
    dataset, against = audit.dataset, audit.summary["against"]
    title, has_boxes = f"Audit of {data_name(dataset.name, dataset.synthetic)}", dataset.task == "detection"
    galleries = {f"{_PAIRS[key]} ({len(pairs):,})": _gallery(audit, key) for key, pairs in audit.pairs.items() if pairs}
    legend = "Labels are green, and red where two copies disagree. " if has_boxes else ""
    return Document(
        f"{title} against {against}" if against else title,
        answer=_answer(audit),
        lines=[f"The page shows up to {_SHOWN_PAIRS} pairs and {_SHOWN_ROWS} rows of each kind; audit.json lists all."],
        notes=list(dataset.notes),
        tables=_summary_tables(audit),
        figures={"Box sizes by class": plots.histograms(audit.sides, "Box size in pixels")} if audit.sides else {},
        details=[table._replace(rows=table.rows[:_SHOWN_ROWS]) for table in _lists(audit) if table.rows],
        galleries=galleries,
        legend=f"{legend}What two shifted views share is framed in blue, and the rest dimmed." if galleries else "",
        paired=True,
    )


def _answer(audit: Audit) -> list[str]:
    summary = audit.summary
    found = [
        f"{counted(len(summary[key]), noun)} {what}" for key, (noun, what) in _PROBLEMS.items() if summary.get(key)
    ]
    lines = [f"Found: {'; '.join(found)}." if found else "No leak, conflict or unreadable image was found."]
    if summary["unreadable"]:
        lines.append(f"Unreadable: {some(image['id'] for image in summary['unreadable'])}.")
    if summary["empty"]:
        lines.append(f"{counted(len(summary['empty']), 'image')} with no cell labelled: {some(summary['empty'])}.")
    return lines


def _summary_tables(audit: Audit) -> list[Table]:
    summary = audit.summary
    splits, sizes = summary["splits"].values(), summary["box_sizes"]
    has_patients = any(split["patients"] for split in splits)
    keys = ["images", "empty_images", *(["patients"] if has_patients else [])]
    counts = [[key.replace("_", " "), *(number(split[key]) for split in splits)] for key in keys]
    counts += [[name, *(number(split["cells"][name]) for split in splits)] for name in audit.dataset.classes]
    problems = [
        ["Unreadable images", number(len(summary["unreadable"]))],
        ["Patients in several splits", number(len(summary["shared_groups"])) if has_patients else "none are named"],
        *([title, counted(len(summary[key]), "pair")] for key, title in _PAIRS.items() if key in summary),
    ]
    tables = [Table("Problems", ["", "Found"], problems), Table("Counts", ["", *summary["splits"]], counts)]
    if sizes:
        rows = [[name, *(f"{side:.0f}" for side in levels.values())] for name, levels in sizes.items()]
        tables.append(Table("Box size in pixels", ["", *next(iter(sizes.values()))], rows))
    return tables


def _lists(audit: Audit) -> list[Table]:
    unreadable = [list(image.values()) for image in audit.summary["unreadable"]]
    shared = [[patient, ", ".join(splits)] for patient, splits in audit.summary["shared_groups"].items()]
    repaired = [[finding.id, finding.kind.replace("_", " "), str(finding.count)] for finding in audit.dataset.findings]
    return [
        Table("Unreadable", ["Image", "Problem"], unreadable),
        Table("Shared patients", ["Patient", "Splits"], shared),
        Table("Repaired or left out", ["Image", "What", "Count"], repaired),
        Table("No cell labelled", ["Image"], [[name] for name in audit.summary["empty"]]),
    ]


def _gallery(audit: Audit, key: str) -> list[Captioned]:
    """The other dataset numbers its classes in its own way, so its labels are not compared."""
    classes = None if key == "reused" else audit.dataset.classes
    return [shown for copy in audit.pairs[key][:_SHOWN_PAIRS] for shown in _pair(copy, classes)]


def _pair(copy: Copy, classes: Sequence[str] | None) -> list[Captioned]:
    samples, pair = (copy.first, copy.second), []
    pictures = [np.array(picture(sample, _SIDE)) for sample in samples]
    for at, (sample, pixels) in enumerate(zip(samples, pictures, strict=True)):
        lines = [f"{sample.id} ({sample.split or UNSPLIT})", f"{copy.kind}, similarity {copy.similarity:.2f}"]
        if isinstance(sample.labels, Boxes):
            disputed = disputed_boxes(copy)[at] if classes else np.zeros(len(sample.labels), bool)
            boxes = sample.labels.xyxy * max(pixels.shape) / max(sample.size)
            draw_boxes(pixels, boxes, LABEL_COLOUR)
            draw_boxes(pixels, boxes[disputed], MISTAKE_COLOUR, thickness=3)
            if classes and (disputed.any() or copy.kind == "turned"):
                lines.append(_named_boxes(sample, disputed, classes))
        elif classes:
            lines.append(classes[sample.label])
        if copy.kind == "shifted":
            corner = np.multiply(copy.shift, -_SIDE if at else _SIDE)
            _frame(pixels, np.array([*corner, *(corner + pictures[1 - at].shape[1::-1])]))
        pair.append((pixels, "\n".join(lines)))
    return pair


def _named_boxes(sample: Sample, disputed: np.ndarray, classes: Sequence[str]) -> str:
    counts = Counter(classes[label] for label in sample.boxes.classes[disputed if disputed.any() else ~disputed])
    listed = ", ".join(f"{count} {name}" for name, count in counts.items()) or "no cell"
    return f"in red: {listed}" if disputed.any() else listed


def _frame(pixels: np.ndarray, region: np.ndarray) -> None:
    x1, y1, x2, y2 = inside = np.clip(region, 0, pixels.shape[1::-1] * 2).round().astype(int)
    shared = pixels[y1:y2, x1:x2].copy()
    pixels[:] = 0.55 * pixels
    pixels[y1:y2, x1:x2] = shared
    draw_boxes(pixels, inside[None], _OVERLAP_COLOUR, thickness=3)
