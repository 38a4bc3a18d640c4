"""A sweep's jobs may run on other machines, so each leaves its outcome in a file, and the table is made from those."""

import statistics
from collections import defaultdict
from pathlib import Path

import msgspec

from bench.config.invocation import fresh_out
from bench.core.files import csv_rows, decode_json, read_text, write_json
from bench.report.document import Document, Table
from bench.report.terminal import show
from bench.report.wording import label, label_in_text, number
from bench.runs.results_folder import ResultsFolder

Row = dict[str, int | float | None]


class Outcome(msgspec.Struct):
    overrides: list[str]
    out: str | None = None
    results: Row = {}
    error: str | None = None


class Sweep:
    """Its folders are named before any job starts, so that one which is pre-empted comes back to the same `out`."""

    def __init__(self, command: str) -> None:
        self.out = fresh_out([command, "sweep"])
        self.folder = Path("runs", ".sweeps", Path(self.out).name)

    def record(self, job: int, outcome: Outcome) -> None:
        write_json(self.folder / f"outcome-{job:06}.json", outcome)

    def finish(self) -> list[str]:
        """Shows the table, and returns the failures."""
        files = sorted(self.folder.glob("outcome-*.json"))
        outcomes = [decode_json(read_text(file), Outcome, file, "a job's outcome") for file in files]
        if outs := [outcome.out for outcome in outcomes if outcome.out and outcome.results]:
            _report(outcomes, ResultsFolder(Path(outs[0]).parent, "sweep", ["sweep.csv"]), outs)
        return [f"{' '.join(outcome.overrides)}: {outcome.error}" for outcome in outcomes if outcome.error]


def _report(outcomes: list[Outcome], out: ResultsFolder, finished: list[str]) -> None:
    """The file has a row for each job. In the table, jobs that differ only in seed or fold share one."""
    shared = set.intersection(*(set(outcome.overrides) for outcome in outcomes))
    columns = list(dict.fromkeys(key for outcome in outcomes for key in outcome.results))
    alike = defaultdict(list)
    with (
        out.writing("sweep", [Path(folder).name for folder in finished]) as folder,
        csv_rows(folder / "sweep.csv", ["job", "folder", *columns, "error"]) as add,
    ):
        for outcome in outcomes:
            varied = [override.replace("'", "") for override in outcome.overrides if override not in shared]
            add([" ".join(varied), outcome.out, *map(outcome.results.get, columns), outcome.error])
            alike[" ".join(text for text in varied if not text.startswith(("seed=", "fold="))) or "all"].append(outcome)
    document, ranking = Document("Sweep", ["± is the spread over seeds and folds."]), columns[0]
    validated = {name: statistics.mean(known) for name, jobs in alike.items() if (known := _known(jobs, ranking))}
    names = list(alike)
    if ranking.startswith("val ") and len(validated) > 1:
        names.sort(key=lambda name: -validated.get(name, -1))
        document.answer = [f"Best by validation {label_in_text(ranking.removeprefix('val '))}: {names[0]}"]
    rows = [[name, _done(alike[name]), *(_cell(alike[name], key) for key in columns)] for name in names]
    document.tables = [Table("Sweep", ["", "Jobs", *map(_heading, columns)], rows)]
    show(document, f"Each job: {out.path / 'sweep.csv'}")


def _heading(column: str) -> str:
    return f"Validation {label_in_text(column.removeprefix('val '))}" if column.startswith("val ") else label(column)


def _known(jobs: list[Outcome], key: str) -> list[float]:
    return [value for job in jobs if (value := job.results.get(key)) is not None]


def _done(jobs: list[Outcome]) -> str:
    failed = sum(job.error is not None for job in jobs)
    return f"{len(jobs) - failed} of {len(jobs)}" if failed else str(len(jobs))


def _cell(jobs: list[Outcome], key: str) -> str:
    known = _known(jobs, key)
    if len(known) > 1:
        return f"{statistics.mean(known):.3f} ± {statistics.stdev(known):.3f}"
    return number(known[0] if known else None)
