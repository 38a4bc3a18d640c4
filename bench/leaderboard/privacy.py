"""Keeping local paths, and the user names in them, out of what is published."""

import re
import shlex
from pathlib import PureWindowsPath
from typing import Any

_DROPPED_KEYS = ("out", "data_root", "download", "logger", "deployable", "trainer.workers")
_PATH_START = re.compile(r"(?<![\w.:/)\]])(?:~\w*/|\.\./|/(?=[^\s/]+/)|[A-Za-z]:[\\/]|\\\\)")


def public_command(command: str, **replaced: str) -> str:
    """Without the keys that only say where things were; any other path is cut to its last part."""
    try:
        words = shlex.split(command.replace("\\", "\\\\") if re.search(r"[A-Za-z]:\\", command) else command)
    except ValueError:  # an unclosed quote
        words = command.split()
    kept = []
    for word in words:
        key, equals, _ = word.partition("=")
        if not (equals and key.lstrip("+") in (*_DROPPED_KEYS, *replaced)):
            kept.append(word if word in ("&&", "|") else shlex.quote(_cut(word)))
    return " ".join([*kept, *(f"{key}={value}" for key, value in replaced.items() if value)])


def public(value: Any) -> Any:
    """Settings or free text, with each path cut to its last part."""
    if isinstance(value, dict):
        return {key: public(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [public(item) for item in value]
    return _cut(value) if isinstance(value, str) else value


def _cut(text: str) -> str:
    if not (start := _PATH_START.search(text)):
        return text
    path = PureWindowsPath(text[start.start() :])  # it takes both kinds of slash
    return text[: start.start()] + ("~" if path.parent.name.lower() in ("home", "users") else path.name)
