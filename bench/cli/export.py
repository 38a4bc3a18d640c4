"""`export`: a run's networks as ONNX."""

from bench.config.invocation import Invocation
from bench.workflows.export import ExportSettings, export_run


def job(invocation: Invocation) -> None:
    print("\n".join(export_run(invocation.settings(ExportSettings))))
