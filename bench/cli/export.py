"""`export`: a run's networks as ONNX."""

from bench.cli.launch import launch
from bench.config.invocation import Invocation
from bench.workflows.export import ExportSettings, export_run


def main(arguments: list[str]) -> None:
    launch("export", arguments, _job)


def _job(invocation: Invocation) -> None:
    print("\n".join(export_run(invocation.settings(ExportSettings))))
