"""What each class means to a count: whether it is a plasma cell, a white cell, a mitosis, or nothing to count."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

from bench.core.errors import UserError
from bench.core.names import loose

Role = Literal["plasma_cell", "white_cell", "nucleated_cell", "red_cell", "platelet", "mitosis", "other"]
StatedRoles = Mapping[Any, Role]  # by class; a config may give a name as a number

_NUCLEATED: tuple[Role | None, ...] = ("plasma_cell", "white_cell", "nucleated_cell", None)
# A class that is named as a role has said what it is. So has PCMMD's name for the rest of the marrow.
_SELF_EVIDENT: dict[str, Role] = {loose(role): role for role in get_args(Role)} | {"nonplasmacell": "nucleated_cell"}
_SUGGESTIONS: dict[str, Role] = {  # the first that fits
    r"\b(non?t?|negative) ?plasm|\bother cell": "nucleated_cell",
    r"\b(non?t?|negative) ?mito|hard negative|impost|look ?alike|art[ei]fact|background|debris|no cell": "other",
    r"mito(s[ie]s|tic)": "mitosis",
    r"\bplasma(cyte|cell)?s?\b": "plasma_cell",
    r"erythroblast|normoblast|\bnrbc|nucleated (red|rbc|cell)|megakaryo": "nucleated_cell",
    r"\brbcs?\b|\bred\b|erythrocyt|reticulocyt": "red_cell",
    r"platelet|thrombocyt|\bplts?\b": "platelet",
    r"\bwbcs?\b|\bwhite\b|leu[ck]ocyt|(neutro|eosino|baso)phil|(lympho|mono|myelo|granulo)cyt|blasts?\b": "white_cell",
}


class Roles:
    """A role that nobody has stated is suggested by the class's name, or unknown. Neither can settle a call."""

    def __init__(self, classes: Sequence[str], stated: StatedRoles | None = None) -> None:
        self.classes = list(classes)
        self.stated = {name: _SELF_EVIDENT[loose(name)] for name in classes if loose(name) in _SELF_EVIDENT}
        self.stated |= roles_by_class(classes, stated or {})
        self._roles = {name: self.stated.get(name) or _suggested(name) for name in classes}

    def __getitem__(self, name: str) -> Role | None:
        return self._roles[name]

    def having(self, *roles: Role | None) -> list[str]:
        return [name for name in self.classes if self[name] in roles]

    @property
    def nucleated(self) -> list[str]:
        return self.having(*_NUCLEATED)

    @property
    def plasma(self) -> list[str]:
        """Only where other nucleated cells are counted too: else there is nothing to take a share of."""
        plasma = self.having("plasma_cell")
        return plasma if len(self.nucleated) > len(plasma) else []

    @property
    def leukocytes(self) -> list[str]:
        """The classes of a differential, which takes two kinds of white cell. One of unknown role is not left out."""
        return self.having("white_cell", "plasma_cell", None) if len(self.having("white_cell")) > 1 else []

    @property
    def counted(self) -> list[str]:
        """The classes that the main result rests on."""
        return self.nucleated if self.plasma else self.leukocytes or self.classes

    def __str__(self) -> str:
        return "; ".join(f"{name}: {self.describe(name)}" for name in self.classes)

    def describe(self, name: str) -> str:
        role = self[name]
        if role is None:
            return "unknown"
        return role if name in self.stated else f"{role} (going by its name)"

    def how_to_state(self, names: Sequence[str]) -> str:
        pairs = ",".join(f"{loose(name)}:{self[name] or 'ROLE'}" for name in names)
        choices = f" (the roles are {', '.join(get_args(Role))})" if "ROLE" in pairs else ""
        return f"state what each class is, with 'roles={{{pairs}}}'{choices}"


def stated_roles(classes: Sequence[str], stored: StatedRoles, typed: StatedRoles) -> Roles:
    """What the user types wins over what the run has stored."""
    return Roles(classes, {**stored, **{class_named(classes, name, "roles"): role for name, role in typed.items()}})


def roles_by_class(classes: Sequence[str], stated: StatedRoles) -> dict[str, Role]:
    """Under the classes' own spelling. Names that are none of them are left out."""
    by_key = {loose(str(name)): role for name, role in stated.items()}
    return {name: by_key[loose(name)] for name in classes if loose(name) in by_key}


def class_named(classes: Sequence[str], name: str | int, key: str) -> str:
    """The class that the value of `key=` means."""
    for candidate in classes:
        if loose(candidate) == loose(str(name)):
            return candidate
    raise UserError(f"{key} names {name}, which is not one of the classes: {', '.join(classes)}.")


def _suggested(name: str) -> Role | None:
    words = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|[\W_]+", " ", unicodedata.normalize("NFKC", name)).casefold()
    return next((role for pattern, role in _SUGGESTIONS.items() if re.search(pattern, words)), None)
