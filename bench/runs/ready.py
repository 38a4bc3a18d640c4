"""The trained models that ship in the package, named as `zoo:<name>` wherever a run is taken."""

from pathlib import Path

import zoo
from bench.core.errors import UserError

READY = Path(zoo.__file__).with_name("ready")
_PREFIX = "zoo:"


def ready_models() -> dict[str, str]:
    """Each one's name, with the line under its card's title."""
    cards = sorted(READY.glob("*/README.md"))
    return {f"{_PREFIX}{card.parent.name}": card.read_text(encoding="utf-8").splitlines()[2] for card in cards}


def run_path(name: Path | str) -> Path:
    if not str(name).casefold().startswith(_PREFIX):
        return Path(name).expanduser()
    if str(name).casefold() not in ready_models():
        raise UserError(f"There is no ready model {name}. {choice_of_runs()}")
    return READY / str(name).casefold().removeprefix(_PREFIX)


def choice_of_runs() -> str:
    ready = [f"  run={name:<16}{summary}" for name, summary in ready_models().items()]
    training = "To train a model, as for marrow: python -m bench dataset=pcmmd experiment=marrow out=runs/marrow"
    return "\n".join(["These are ready to use:", *ready, training]) if ready else training
