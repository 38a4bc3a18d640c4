"""`test`: a finished run on other data."""

from pathlib import Path

from bench.cli.launch import Config, launch, settings_of


def main(arguments: list[str]) -> None:
    launch("test", arguments, _job)


def _job(config: Config, command: str) -> None:
    from bench.cli.terminal import show_scores
    from bench.training.testing import TestSettings, score_run

    settings = settings_of(config, TestSettings)
    show_scores(score_run(settings, command), settings.run, f"Report: {Path(settings.out) / 'report.html'}")
