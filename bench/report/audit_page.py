"""An audit's page."""

import numpy as np

from bench.core.dataset import Boxes, Sample
from bench.core.errors import counted
from bench.data.audit.checks import UNSPLIT, Audit, cell_sides
from bench.report import plots
from bench.report.document import Captioned, Document, Table
from bench.report.gallery import LABEL_COLOUR, draw_boxes, picture
from bench.report.wording import data_name, number

_PAIRS = {
    "copies_across_splits": "Copies and overlapping views across splits",
    "conflicting_labels": "Copies whose labels conflict",
    "reused": "Images that the other dataset has too",
    "copies_within_splits": "Copies and overlapping views within a split",
}
_SHOWN_PAIRS, _SHOWN_ROWS, _SIDE = 20, 200, 360


def audit_document(audit: Audit) -> Document:
    dataset, against, sides = audit.dataset, audit.summary["against"], cell_sides(audit.dataset)
    title = f"Audit of {data_name(dataset.name, dataset.synthetic)}"
    return Document(
        f"{title} against {against}" if against else title,
        lines=[f"The page shows up to {_SHOWN_PAIRS} pairs and {_SHOWN_ROWS} rows of each kind; audit.json lists all."],
        notes=list(dataset.notes),
        tables=_summary_tables(audit),
        figures={"Box sizes by class": plots.histograms(sides, "Box size in pixels")} if sides else {},
        details=[table._replace(rows=table.rows[:_SHOWN_ROWS]) for table in _lists(audit) if table.rows],
        galleries={
            f"{_PAIRS[key]} ({len(pairs):,})": _gallery(audit, key) for key, pairs in audit.pairs.items() if pairs
        },
        paired=True,
    )


def _summary_tables(audit: Audit) -> list[Table]:
    summary = audit.summary
    splits, sizes = summary["splits"].values(), summary["box_sizes"]
    keys = ("images", "empty_images", "patients")
    counts = [[key.replace("_", " "), *(number(split[key]) for split in splits)] for key in keys]
    counts += [[name, *(number(split["cells"][name]) for split in splits)] for name in audit.dataset.classes]
    has_patients = any(split["patients"] for split in splits)
    problems = [
        ["Unreadable images", number(len(summary["unreadable"]))],
        ["Patients in several splits", number(len(summary["shared_groups"])) if has_patients else "none are named"],
        *([title, counted(len(summary[key]), "pair")] for key, title in _PAIRS.items() if key in summary),
    ]
    tables = [Table("Counts", ["", *summary["splits"]], counts), Table("Problems", ["", "Found"], problems)]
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
    ]


def _gallery(audit: Audit, key: str) -> list[Captioned]:
    pictures, classes = [], audit.dataset.classes
    for copy in audit.pairs[key][:_SHOWN_PAIRS]:
        relation = f"{copy.kind}, similarity {copy.similarity:.2f}"
        pictures.append(_labelled(copy.first, relation, classes))
        pictures.append(_labelled(copy.second, relation, None if key == "reused" else classes))
    return pictures


def _labelled(sample: Sample, relation: str, classes: tuple[str, ...] | None) -> Captioned:
    pixels, facts = np.array(picture(sample, _SIDE)), [sample.split or UNSPLIT]
    if isinstance(sample.labels, Boxes):
        draw_boxes(pixels, sample.labels.xyxy * _SIDE / max(sample.size), LABEL_COLOUR)
    elif classes:
        facts.append(classes[sample.label])
    return pixels, f"{sample.id} ({', '.join(facts)})\n{relation}"
