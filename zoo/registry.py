"""From a family's dotted name to a model."""

import importlib
import inspect
import re
import sys
from pathlib import Path
from typing import Any

from bench.core.errors import UserError
from zoo.base import Model


def family_class(family: str, trust: bool) -> type[Model]:
    needs_trust = UserError(f"Model family {family} runs code from outside the zoo. If you trust it, add trust=true.")
    if not re.fullmatch(r"zoo(\.[A-Za-z]\w*){2,}", family):
        if not trust:
            raise needs_trust
        sys.path.append(str(Path.cwd()))  # the installed script, unlike `python -m`, doesn't look here
    module, _, name = family.rpartition(".")
    try:
        found = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"Model family {family} cannot be imported ({error}). Give it as module.Class.") from error
    if not (inspect.isclass(found) and issubclass(found, Model) and hasattr(found, "task")):
        raise UserError(f"Model family {family} must derive from zoo.base.Detector or zoo.base.Classifier.")
    if found.runs_its_arguments and not trust:
        raise needs_trust
    return found


def build(family: type[Model], num_classes: int, pretrained: bool | str, arguments: dict[str, Any]) -> Model:
    try:
        return family(num_classes=num_classes, pretrained=pretrained, **arguments)
    except (TypeError, ValueError) as error:
        raise UserError(f"{family.__name__} cannot be built: {error}. Check the keys under `model`.") from error
