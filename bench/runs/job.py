"""A folder that one job holds, and that only the same job may take up again."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import yaml

from bench.core.errors import UserError, some
from bench.core.files import RECORDS_FOLDER, read_stored, to_plain, write_json, write_text
from bench.core.names import flatten


class _Identity(msgspec.Struct):
    FORMAT: ClassVar[int] = 2  # format 1 knew fewer settings, and only the names of pretrained weights and images
    format: int
    settings: dict[str, Any]


class JobFolder:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser()
        self.config = self.path / "config.yaml"
        self._identity = self.path / "identity.json"

    @property
    def holds_a_run(self) -> bool:
        return self._identity.exists()

    @property
    def finished(self) -> bool:
        """Whether nothing in it may change any more."""
        return False

    def has_progress(self) -> bool:
        raise NotImplementedError

    @contextmanager
    def claim(self, identity: Mapping[str, Any], settings: object) -> Iterator[None]:
        """Hold the folder for a new job, or for one that it already holds with the same identity."""
        if self.path.exists() and not self.holds_a_run and (self.path.is_file() or any(self.path.glob("[!.]*"))):
            raise UserError(f"out={self.path} holds other files. Choose a new or empty folder.")
        with locked(self.path):
            wanted = flatten(to_plain(identity))
            if self.holds_a_run:
                self._require_same_job(wanted)
            if not self.finished:
                write_json(self._identity, _Identity(_Identity.FORMAT, wanted))
                write_text(self.config, yaml.safe_dump(to_plain(settings), sort_keys=False, allow_unicode=True))
                for leftover in self.path.rglob(".partial-*"):
                    leftover.unlink()
            yield

    def _require_same_job(self, wanted: dict[str, Any]) -> None:
        stored = read_stored(self._identity, _Identity, "a cellbench run identity")
        held = stored.settings
        other_kind = ("slide" in held) != ("slide" in wanted)  # whose progress this folder would not see
        compared = held if stored.format == 1 else wanted | held
        changed = [key for key in compared if wanted.get(key) != held.get(key)]
        if changed and (other_kind or self.has_progress()):
            differences = some(f"{key} was {held.get(key)}, is now {wanted.get(key)}" for key in changed)
            raise UserError(f"out={self.path} holds a run with other settings ({differences}). Choose another.")


@contextmanager
def locked(folder: Path, if_taken: str | None = None) -> Iterator[None]:
    """One job at a time, whatever its command."""
    from filelock import FileLock, Timeout  # it imports asyncio, which takes a while

    (folder / RECORDS_FOLDER).mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout as error:
        usual = f"out={folder} is in use by another job. Wait for it, or choose another."
        raise UserError(if_taken or usual) from error
    with lock:
        yield
