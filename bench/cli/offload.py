"""`offload`: like `predict`, but each image is done here or on a server, whichever costs less."""

from bench.cli.predict import finish
from bench.config.invocation import Invocation
from bench.serve.offload import OffloadSettings, offload


def job(invocation: Invocation) -> None:
    finish(offload(invocation.settings(OffloadSettings)), invocation.out)
