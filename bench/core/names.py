"""How ids, class names and settings' keys are spelt and compared."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def loose(name: str) -> str:
    """The same for 'Plasma cell', 'plasma_cell' and ' PLASMA-CELL. '. A final sign counts, as in 'CD34-'."""
    return re.sub(r"[\s_]+|-(?=\w)|(?<=\w)\.\s*$", "", unicodedata.normalize("NFKC", name).casefold())


def positions_in(classes: Sequence[str], names: Sequence[str]) -> np.ndarray:
    """Where each name stands among the classes, or −1."""
    positions = {loose(name): at for at, name in enumerate(classes)}
    return np.array([positions.get(loose(name), -1) for name in names], np.int64)


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by their dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat
