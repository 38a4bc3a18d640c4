"""An audit's tables and page."""

import numpy as np

from bench.core.dataset import Boxes, Sample
from bench.core.errors import counted
from bench.data.audit import UNSPLIT, Audit, cell_sides
from bench.report import plots
from bench.report.gallery import LABEL_COLOUR, Captioned, draw_boxes, picture
from bench.report.pages import page
from bench.report.wording import Table, number

_PAIRS = {
    "copies_across_splits": "Copies and overlapping views across splits",
    "conflicting_labels": "Copies whose labels conflict",
    "reused": "Images that the other dataset has too",
    "copies_within_splits": "Copies and overlapping views within a split",
}
_SHOWN_PAIRS, _SHOWN_ROWS, _SIDE = 20, 200, 360


def audit_title(audit: Audit) -> str:
    against = f" against {audit.summary['against']}" if audit.summary["against"] else ""
    return f"Audit of {audit.dataset.name}{' (synthetic data)' * audit.dataset.synthetic}{against}"


def audit_tables(audit: Audit) -> list[Table]:
    summary = audit.summary
    splits, sizes = summary["splits"], summary["box_sizes"]
    counts = [
        [key.replace("_", " "), *(number(own[key]) for own in splits.values())]
        for key in ("images", "empty_images", "patients")
    ]
    counts += [[name, *(number(own["cells"][name]) for own in splits.values())] for name in audit.dataset.classes]
    problems = [
        ["Unreadable images", number(len(summary["unreadable"]))],
        ["Patients in several splits", number(len(summary["shared_groups"]))],
        *([title, counted(len(summary[key]), "pair")] for key, title in _PAIRS.items() if key in summary),
    ]
    boxes = [[name, *(f"{side:.0f}" for side in own.values())] for name, own in sizes.items()]
    tables = [Table("Counts", ["", *splits], counts), Table("Problems", ["", "Found"], problems)]
    return tables + ([Table("Box size in pixels", ["", *next(iter(sizes.values()))], boxes)] if sizes else [])


def audit_page(audit: Audit) -> str:
    summary, sides = audit.summary, cell_sides(audit.dataset)
    lists = [
        Table("Unreadable", ["Image", "Problem"], [list(each.values()) for each in summary["unreadable"]]),
        Table(
            "Shared patients", ["Patient", "Splits"], [[k, ", ".join(v)] for k, v in summary["shared_groups"].items()]
        ),
        Table(
            "Repaired or left out",
            ["Image", "What", "Count"],
            [[f.id, f.kind.replace("_", " "), str(f.count)] for f in summary["findings"]],
        ),
    ]
    galleries = {
        f"{title} ({len(pairs):,})": [
            _labelled(sample, f"{copy.kind}, similarity {copy.similarity:.2f}", audit, own=key != "reused" or at == 0)
            for copy in pairs[:_SHOWN_PAIRS]
            for at, sample in enumerate((copy.first, copy.second))
        ]
        for key, title in _PAIRS.items()
        if (pairs := audit.pairs.get(key))
    }
    return page(
        "report.html",
        title=audit_title(audit),
        lines=[f"Up to {_SHOWN_PAIRS} pairs and {_SHOWN_ROWS} rows of each kind are shown; audit.json lists all."],
        notes=audit.dataset.notes,
        tables=[*audit_tables(audit), *(each._replace(rows=each.rows[:_SHOWN_ROWS]) for each in lists if each.rows)],
        figures={"Box sizes by class": plots.histograms(sides, "Box size in pixels")} if sides else {},
        legend="",
        galleries=galleries,
        paired=True,
        facts={},
    )


def _labelled(sample: Sample, relation: str, audit: Audit, own: bool) -> Captioned:
    pixels, called = np.array(picture(sample, _SIDE)), ""
    if isinstance(sample.labels, Boxes):
        draw_boxes(pixels, sample.labels.xyxy * _SIDE / max(sample.size), LABEL_COLOUR)
    elif own:
        called = f", {audit.dataset.classes[sample.label]}"
    return pixels, f"{sample.id} ({sample.split or UNSPLIT}{called})\n{relation}"
