"""Picks the command, and turns every foreseeable failure into one message. It imports nothing heavy."""

import atexit
import gc
import importlib
import os
import sys
from contextlib import suppress

import bench
from bench.core.errors import UserError
from bench.core.hub import configure_hub

COMMANDS = {
    "train": "dataset= model= augment= experiment=   train, test and report (the default)",
    "search": "dataset= model= <key>=<range> trials=  find the best settings, with Optuna",
    "list": "                                       datasets, models, experiments and boards",
    "score": "predictions= truth= | dataset=         score any tool's output",
    "test": "run= dataset=                          a finished run on other data",
    "audit": "dataset= against=                      check data before training",
    "compare": "runs=[a,b]                             paired comparison of runs or board entries",
    "combine": "runs=[a,b,c] | detector= classifier=   an ensemble, or two stages, as one run",
    "adapt": "run= dataset=                          fit a run to a few labels from your own lab",
    "submit": "run= name=                             add an entry to a leaderboard",
    "verify": "                                       recompute every leaderboard",
    "reproduce": "paper=                                 a paper's tables beside ours",
    "predict": "run= source=                           photos to cells and counts",
    "review": "source=                                confirm or correct the cells of `predict` or `slide`",
    "export": "run=                                   the model as ONNX",
    "slide": "run= source=                           a whole slide's mitotic count and hotspots",
    "agreement": "source=                                statistics of a reader study",
    "qc": "references= source=                    preparation quality of batches",
    "serve": "run= port=                             an HTTP service, with a page for phones",
    "offload": "run= source= server=                   predict here or on a server, whichever costs less",
}

_HELP = """cellbench: find and classify cells in microscope images.

Usage: python -m bench [command] [key=value ...]

{commands}

Examples:
  python -m bench                                   synthetic smears; needs no network
  python -m bench dataset=bccd model=yolov8n
  python -m bench dataset=yolo dataset.path=my/data.yaml out=runs/mine
  python -m bench -m model=fcos,retinanet seed=0,1  a sweep

Common keys: out, data_root (or BENCH_DATA), download, seed, pretrained, image_size, batch_size, trainer.max_epochs.
Add --cfg job to any command to see all of its keys, and --config-dir <folder> to use your own YAML files."""


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # not every terminal has every letter
    arguments = sys.argv[1:]
    if {"-h", "--help"} & set(arguments) or arguments == ["help"]:
        print(_HELP.format(commands="\n".join(f"  {name:<10}{text}" for name, text in COMMANDS.items())))
    elif arguments == ["--version"]:
        print(f"cellbench {bench.__version__}")
    else:
        gc.set_threshold(20_000)  # by default, imports and label files set off thousands of idle collections
        exit_codes: list[int] = []
        atexit.register(_leave_at_once, exit_codes)  # before the libraries' handlers, so that it runs after them
        exit_codes.append(run(arguments))
        sys.exit(exit_codes[0])


def _leave_at_once(exit_codes: list[int]) -> None:
    """Taking torch's modules apart would add three seconds. A command that crashed has no code, and ends as usual."""
    if exit_codes:
        with suppress(BrokenPipeError):  # as under `| head`
            sys.stderr.flush()
            sys.stdout.flush()
        os._exit(exit_codes[0])


def run(arguments: list[str]) -> int:
    configure_hub()
    named = bool(arguments) and "=" not in arguments[0] and arguments[0][:1].isalpha()
    command, rest = (arguments[0], arguments[1:]) if named else ("train", arguments)
    try:
        if command not in COMMANDS:
            raise UserError(f"{command!r} is neither a key=value nor one of the commands: {', '.join(COMMANDS)}.")
        module = importlib.import_module(f"bench.cli.{command}")
        if command == "list":  # it has no settings, so it spares Hydra's start
            module.show_choices(rest)
        else:
            from bench.cli import search
            from bench.cli.launch import launch

            if command == "search" or (command == "train" and search.is_search(rest)):
                launch("train", search.as_sweep(rest), search.job)
            else:
                launch(command, rest, module.job)
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as stop:
        print(f"Stopped. {stop}", file=sys.stderr)
        return 130
    except BrokenPipeError:  # what read the output has had enough, as `head` does
        return 141
    return 0
