"""Fetching a dataset. Its folder appears only once everything has arrived and is unpacked."""

import hashlib
import shutil
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from filelock import FileLock
from tqdm import tqdm

from bench.core.errors import UserError, say
from bench.core.files import file_digest, private_cache, replacing
from bench.data.layout import is_clutter
from bench.data.settings import DatasetSettings, Download

MAX_UNPACKED_BYTES = 100 * 2**30
MAX_MEMBERS = 2_000_000
_TIMEOUT_SECONDS = 30
_NAMES_ARE_UTF8 = 0x800


def how_to_get(settings: DatasetSettings, target: Path) -> str:
    homepage = settings.release.homepage
    source = f"Get it from {homepage} and unpack it" if homepage else "Put it"
    return (
        f"{source} into {target}, or set data_root (or BENCH_DATA) to the folder that holds {target.name}. "
        "dataset=demo needs no download."
    )


def make_once(target: Path, fill: Callable[[Path], object]) -> None:
    """`fill` writes a folder aside, which then becomes `target`."""
    staging = target.with_name(f".{target.name}.partial")
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_name(f".{target.name}.lock")):
        if target.exists() and any(target.iterdir()):  # made earlier, or another job was quicker
            return
        try:
            shutil.rmtree(staging, ignore_errors=True)  # what a killed job left
            fill(staging)
            staging.replace(target)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def download(settings: DatasetSettings, sources: Sequence[Download], target: Path) -> None:
    def fetch_all(folder: Path) -> None:
        for source in sources:
            _fetch(source, folder)
        if settings.release.marker and not any(folder.rglob(settings.release.marker)):
            raise ValueError(f"it holds no {settings.release.marker}")

    try:
        make_once(target, fetch_all)
    except (OSError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{settings.name} could not be downloaded ({error}). {how_to_get(settings, target)}") from error


def download_images(addresses: Mapping[str, str], folder: Path) -> None:
    """One file after another, each appearing whole, so that an interrupted download goes on where it stopped."""
    with FileLock(folder / ".lock"):
        present = {path.name: path for path in folder.rglob("*") if path.name in addresses}
        for name, address in addresses.items():
            if name in present and present[name].stat().st_size:
                continue
            try:
                _fetch(Download(address, save_as=name), present[name].parent if name in present else folder / "images")
            except (OSError, ValueError) as error:
                raise UserError(f"{name} could not be downloaded ({error}). Run again to go on.") from error


def unpacked(archive: Path) -> Path:
    """A user's own zip file, as a folder in the cache."""
    target = private_cache("archives") / file_digest(archive)
    try:
        make_once(target, lambda folder: _unpack(archive, folder))
    except (ValueError, RuntimeError, FileNotFoundError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{archive}: cannot be unpacked ({error}). Unpack it, and give its folder.") from error
    inside = [path for path in target.iterdir() if not is_clutter(path.name)]
    return inside[0] if len(inside) == 1 and inside[0].is_dir() else target


def _fetch(source: Download, folder: Path) -> None:
    say(f"Downloading {source.url}")
    file = folder / PurePosixPath(source.save_as or "download.zip").name
    with replacing(file) as partial:
        digest = _save(source.url, partial)
        if source.sha256 not in (None, digest):
            raise ValueError(f"{source.url} doesn't have the expected SHA-256")
    if not source.save_as:
        # Mendeley Data wraps the authors' own archive in one more.
        for inner in [path for path in _unpack(file, folder) if path.suffix == ".zip"]:
            _unpack(inner, folder)
            inner.unlink()
        file.unlink()


def _save(url: str, file: Path) -> str:
    """Returns the SHA-256. Some hosts answer a script with 202 and no body, or with a page, in place of the file."""
    import httpx

    digest = hashlib.sha256()
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=_TIMEOUT_SECONDS) as reply, file.open("wb") as out:
            if reply.status_code != httpx.codes.OK:
                raise ValueError(f"{url} answered with status {reply.status_code}")
            if reply.headers.get("content-type", "").startswith("text/html"):
                raise ValueError(f"{url} answered with a web page")
            with tqdm(total=int(reply.headers.get("content-length", 0)), unit="B", unit_scale=True) as bar:
                for chunk in reply.iter_bytes():
                    out.write(chunk)
                    digest.update(chunk)
                    bar.update(reply.num_bytes_downloaded - bar.n)
    except httpx.HTTPError as error:
        raise ValueError("no connection, or it broke off") from error
    if not file.stat().st_size:
        raise ValueError(f"{url} answered with an empty file")
    return digest.hexdigest()


def _unpack(archive: Path, folder: Path) -> list[Path]:
    with zipfile.ZipFile(archive) as contents:
        members = contents.infolist()
        if len(members) > MAX_MEMBERS or sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
            raise ValueError("the archive is past the limit of 100 GiB or two million files")
        for member in members:
            if not member.flag_bits & _NAMES_ARE_UTF8:
                with suppress(UnicodeError):  # macOS writes UTF-8 without saying so; other names stay as zip reads them
                    member.filename = member.filename.encode("cp437").decode()
            if not (folder / member.filename).resolve().is_relative_to(folder.resolve()):
                raise ValueError(f"the archive's {member.filename} points outside its folder")
        unpacked = [Path(contents.extract(member, folder)) for member in members]  # links become plain files
    return [path for path in unpacked if path.is_file() and not path.name.startswith(".")]
