"""`dataset=[a,b]`: each name, path or mapping of keys, becomes a whole dataset's config."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.core.errors import UserError

Config = dict[str, Any]

_FROM_THE_FIRST = ("recipe", "tile_mpp", "hit_radius")


def as_joined(override: str) -> list[str]:
    """To Hydra, a list of a group's choices would mean one merged file."""
    key, _, value = override.partition("=")
    if key != "dataset" or not (value.startswith("[") and value.endswith("]")):
        return [override]
    return ["dataset=joined", f"dataset.parts={value}"]


def with_whole_parts(dataset: Config, config_of: Callable[[str], Config], is_path: Callable[[str], bool]) -> Config:
    if not dataset["parts"]:
        raise UserError("Name the datasets to join, as in dataset=[bccd,txl_pbc].")
    given = [{"format": "auto", "path": part} if is_path(str(part)) else part for part in dataset["parts"]]
    parts = [_whole(part, config_of) for part in given]
    inherited = {key: parts[0].get(key) for key in _FROM_THE_FIRST if dataset.get(key) is None}
    if dataset.get("hit_radius") is not None or inherited["hit_radius"]:
        parts = [part | {"hit_radius": dataset.get("hit_radius") or inherited["hit_radius"]} for part in parts]
    return (
        dataset | inherited | {"name": dataset["name"] or "_and_".join(part["name"] for part in parts), "parts": parts}
    )


def _whole(part: Any, config_of: Callable[[str], Config]) -> Config:
    keys = part if isinstance(part, dict) else {"name": str(part)}
    choice = keys.get("format") or keys.get("name")
    if not choice:
        raise UserError(f"Say which dataset {part} is, with name: or format:, as in {{format:yolo,path:smears}}.")
    whole = config_of(choice) | keys
    if whole.get("parts") or choice == "joined":
        raise UserError(f"{choice} is made of several datasets itself. List those in its place.")
    is_unnamed = "name" not in keys and "path" in keys
    return whole | {"name": Path(str(keys["path"])).stem if is_unnamed else str(whole["name"]).replace("/", "_")}
