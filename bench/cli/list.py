"""`list`: each config's name and the first line of its comment."""

from pathlib import Path

from bench.config.paths import CONF
from bench.core.errors import UserError
from bench.runs.ready import ready_models

_GROUPS = ("dataset", "model", "augment", "recipe", "experiment", "paper", "logger")


def show_choices(arguments: list[str]) -> None:
    if arguments:
        raise UserError("`list` takes no keys.")
    for group in _GROUPS:
        print(f"{group}=")
        for file in sorted((CONF / group).glob("[!_]*.yaml")):
            lines = file.read_text(encoding="utf-8").splitlines()
            summary = next((line[2:] for line in lines if line.startswith("# ") and "@package" not in line), "")
            print(f"  {file.stem:<22}{summary}")
    for name, summary in ready_models().items():
        print(f"run={name:<20}{summary}")
    boards = sorted(file.parent.name for file in Path("leaderboards").glob("*/board.json"))
    print(f"boards in ./leaderboards: {', '.join(boards) or 'none'}")
