"""A reader study's tables."""

from statistics import fmean

from bench.clinical.agreement import Agreement, Condition, Conditions
from bench.report.document import Document, Table
from bench.report.wording import with_interval

_STATISTICS = {"icc": "ICC", "zone_overlap": "zones overlap", "hotspot_overlap": "on a hotspot"}


def agreement_document(results: Agreement) -> Document:
    parts = {f"All {results.slides} slides": results, **results.subgroups}
    lines = ["Brackets are 95% intervals. Kappa has linear weights; the ICC is of the counts, for absolute agreement."]
    tables = [_table(*part) for part in parts.items()]
    return Document("Agreement between readers", lines, results.notes, tables, answer=_answer(results))


def _answer(results: Agreement) -> list[str]:
    sentences = []
    for name, condition in (("Unassisted", results.unassisted), ("Assisted", results.assisted)):
        if condition:
            kappas = [pair["kappa"].value for pair in condition.pairs.values() if pair["kappa"].value is not None]
            figures = {
                "mean kappa between readers": fmean(kappas) if kappas else None,
                "kappa against the consensus": condition.pooled["kappa"].value,
                "ICC of the counts": condition.icc.value,
            }
            known = [f"{figure} {value:.2f}" for figure, value in figures.items() if value is not None]
            sentences += [f"{name}: {', '.join(known)}."] if known else []
    return sentences


def _table(title: str, conditions: Conditions) -> Table:
    named = {"unassisted": conditions.unassisted, "assisted": conditions.assisted}
    columns = {name: _cells(condition) for name, condition in named.items() if condition}
    headings = dict.fromkeys(heading for cells in columns.values() for heading in cells)
    rows = [[heading, *(cells.get(heading, "–") for cells in columns.values())] for heading in headings]
    return Table(title, ["", *columns], rows)


def _cells(condition: Condition) -> dict[str, str]:
    whose = dict(condition.readers)
    if condition.pairs:
        whose["all readers"] = condition.pooled | ({"icc": condition.icc} if len(condition.readers) > 2 else {})
    return {
        f"{who}: {_STATISTICS.get(name, name)}": with_interval(estimate.value, estimate.interval)
        for who, estimates in (whose | condition.pairs).items()
        for name, estimate in estimates.items()
        if estimate.slides
    }
