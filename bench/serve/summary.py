"""A count as the page shows it."""

from collections.abc import Sequence

import msgspec

from bench.clinical.counts import PatientResult
from bench.clinical.mitotic_range import HotspotCount
from bench.clinical.review import NOT_A_CELL, ShownCell
from bench.clinical.tally import Tallied
from bench.report.count_wording import headline, method_of, status_of
from bench.report.wording import percent
from bench.scoring.marrow import ENOUGH_CELLS
from bench.serve.messages import Row, Summary


def summary_of(tallied: Tallied, learnt_from: str) -> Summary:
    patient, status = tallied.result, status_of(tallied.result)
    return Summary(
        counted=patient.counted,
        wanted=ENOUGH_CELLS,
        lines=_lines(patient, status),
        warning=patient.warning,
        learnt_from=learnt_from,
        result=msgspec.to_builtins(patient),
        headline=headline(patient),
        settled=patient.settled,
        status=status if patient.settled else f"Not settled: {'; '.join(patient.advice)}.".replace("`", ""),
        reasons="" if patient.settled else f"Why: {'; '.join(patient.doubts)}.",
        rows=_rows(patient),
        method=method_of(patient),
        review_order=tallied.review_order,
        wants_photos=tallied.wants_photos,
    )


def _lines(patient: PatientResult, status: str) -> list[str]:
    if patient.marrow and patient.marrow.share is not None:
        lines = [headline(patient)]
    elif patient.differential:
        lines = [f"{name} {percent(share.share, share.interval)}" for name, share in patient.differential.items()]
    else:
        lines = [f"{name}: {count:,}" for name, count in patient.counts.items() if count]
    if lines and (patient.marrow or patient.differential or not patient.settled):
        lines.append(status)
    return lines + [f"{copy} is a copy of {first}, and counts once." for copy, first in patient.copies.items()]


def _rows(patient: PatientResult) -> list[Row]:
    rows, marrow = {name: Row(name=name, count=count) for name, count in patient.counts.items()}, patient.marrow
    for name, share in (patient.differential or {}).items():
        rows[name] = Row(name=name, **msgspec.structs.asdict(share))
    if not marrow or marrow.share is None:
        return list(rows.values())
    plasma = Row(
        name="Plasma cells, of all nucleated",
        count=marrow.plasma,
        share=marrow.share,
        interval=marrow.interval,
        raw_share=marrow.raw_share,
    )
    return [plasma, *rows.values()]


def hotspot_summary(count: HotspotCount, mitoses: Sequence[ShownCell], learnt_from: str) -> Summary:
    answers = [cell.label for cell in mitoses if cell.review]
    rejected = answers.count(NOT_A_CELL)
    now = count.range_after(len(answers) - rejected, rejected)
    score = "no score" if now.score is None else f"score {now.score}"
    answer = f"Mitotic count {now.count}, {score}"
    status = "Not settled" if now.doubts else "Settled"
    return Summary(
        counted=now.count,
        wanted=0,
        lines=[answer, status],
        warning=count.warning if count.warning in now.doubts else None,
        learnt_from=learnt_from,
        result=msgspec.to_builtins(now) | {"reviewed": len(answers)},
        headline=answer,
        settled=not now.doubts,
        status=status,
        reasons=" ".join(doubt for doubt in now.doubts if doubt != count.warning),
        rows=[Row(name=name, count=sum(cell.label == name for cell in mitoses)) for name in count.classes],
        method=f"On {count.mm2:.2f} mm² of tissue. Allowing for the model's mistakes, the count is {now}.",
    )
