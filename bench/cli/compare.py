"""`compare`: the paired difference of runs or entries."""

import msgspec

from bench.cli.launch import Config, launch, settings_of
from bench.cli.terminal import show
from bench.core.protocol import Protocol
from bench.leaderboard.compare import compare
from bench.leaderboard.comparison_files import lines, tables, write_comparison
from bench.runs.folder import free_folder


class CompareSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    runs: list[str] | str
    data_root: str
    protocol: Protocol
    out: str


def main(arguments: list[str]) -> None:
    launch("compare", arguments, _job)


def _job(config: Config, command: str) -> None:
    settings = settings_of(config, CompareSettings)
    out, runs = free_folder(settings.out), [settings.runs] if isinstance(settings.runs, str) else settings.runs
    comparison = compare(runs, settings.data_root, settings.protocol)
    write_comparison(comparison, out)
    show("Comparison", tables(comparison), [*lines(comparison), f"Report: {out / 'report.html'}"])
