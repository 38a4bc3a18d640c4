"""A slide's results, and the log of finished blocks from which a killed job resumes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from bench.runs.job import JobFolder

Rows = list[list[float]]


class SlideFolder(JobFolder):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.summary = self.path / "summary.json"
        self.geojson = self.path / "mitoses.geojson"
        self.report = self.path / "report.html"
        self._log = self.path / "blocks.jsonl"

    def has_progress(self) -> bool:
        return self._log.exists() and self._log.stat().st_size > 0

    @contextmanager
    def log(self) -> Iterator[tuple[dict[str, Rows], Callable[[str, Rows], None]]]:
        """What is done, by its key, and a function that adds to it. A line that was cut short is dropped."""
        done: dict[str, Rows] = {}
        whole_bytes = 0
        with self._log.open("a+b") as file:
            file.seek(0)
            for line in file:
                try:
                    key, rows = msgspec.json.decode(line if line.endswith(b"\n") else b"", type=tuple[str, Rows])
                except msgspec.DecodeError:
                    break
                done[key] = rows
                whole_bytes += len(line)
            file.truncate(whole_bytes)

            def add(key: str, rows: Rows) -> None:
                file.write(msgspec.json.encode((key, rows)) + b"\n")
                file.flush()
                done[key] = rows

            yield done, add
