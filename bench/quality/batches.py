"""Judging folders of batches against folders of protocols, saved references, or runs."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from bench.core.errors import UserError, some
from bench.data.layout import SLIDE_SUFFIXES
from bench.data.sources import PHOTO_SUFFIXES, could_be_slide, list_sources
from bench.quality.judge import Description, Judge, Verdict
from bench.quality.nuclei import SLIDE_MPP, Field, Scale
from bench.quality.reference import REFERENCE_FIELDS, Reference
from bench.quality.sampling import sample_files

_RUN_REFERENCE = "reference.json"


class Inspection(NamedTuple):
    references: list[Reference]
    reference_fields: dict[str, list[Field]]  # with thumbnails, for those that were built from images just now
    described: dict[str, Description]
    verdicts: dict[str, Verdict]
    batch_fields: dict[str, list[Field]]  # at the scale of each one's nearest reference
    problems: list[str]  # files that could not be read
    notes: list[str]


class _Folders(NamedTuple):
    files: dict[str, list[Path]]  # by batch or protocol
    problems: list[str]
    notes: list[str]


def inspect(references: Sequence[Path], source: str, images: int, mpp: float | None, out: Path) -> Inspection:
    batches, problems, notes = _folders(Path(source), out)
    known, built = [], {}
    for path in references:
        if saved := _saved(path):
            known += saved
            continue
        protocols = _folders(path, out)
        problems += protocols.problems
        notes += protocols.notes
        for name, files in protocols.files.items():
            scale = Scale(SLIDE_MPP, mpp) if files and could_be_slide(files[0]) else Scale()
            fields, groups, unread = sample_files(files, scale, REFERENCE_FIELDS, mpp)
            if unread and not fields:
                raise UserError(unread[0])
            known.append(Reference.of(name, scale, fields, groups))
            built[name] = fields
            problems += unread
    scale_of = {reference.name: reference.scale for reference in known}
    if repeated := [name for name, count in Counter(reference.name for reference in known).items() if count > 1]:
        raise UserError(f"Two references are named {some(repeated)}. Rename a folder or file.")
    judge, verdicts, batch_fields = Judge(known), {}, {}
    for name, files in batches.items():
        sampled = {scale: sample_files(files, scale, images, mpp) for scale in judge.scales}
        verdicts[name] = judge({scale: [field.values for field in sampled[scale].fields] for scale in sampled})
        nearest = sampled[scale_of[verdicts[name].nearest or known[0].name]]
        batch_fields[name] = nearest.fields
        problems += nearest.problems
    return Inspection(known, built, judge.describe(), verdicts, batch_fields, problems, notes)


def _saved(path: Path) -> list[Reference]:
    """Each is named after its file, or its run."""
    if (path / "run.json").exists():
        files = [
            *path.glob(_RUN_REFERENCE),
            *path.glob(f"detector/{_RUN_REFERENCE}"),
            *sorted(path.rglob(_RUN_REFERENCE)),
        ]
        if not files:
            raise UserError(f"{path}: this run has no quality reference. Give its training images as references=.")
        return _named(files[0], path.resolve().name)
    if path.is_file() and path.suffix.lower() == ".json":
        return _named(path, path.resolve().parent.name if path.name == _RUN_REFERENCE else path.stem)
    folder = path / "references" if (path / "qc.json").exists() else path
    beside = [file for file in sorted(folder.glob("[!.]*.json")) if b'"fields"' in file.read_bytes()[:4096]]
    return [reference for file in [*beside, *sorted(folder.glob(f"*/{_RUN_REFERENCE}"))] for reference in _saved(file)]


def _named(file: Path, name: str) -> list[Reference]:
    sources = Reference.load(file).sources()
    names = [f"{name}: {source.name}" for source in sources] if len(sources) > 1 else [name]
    return [msgspec.structs.replace(source, name=name) for source, name in zip(sources, names, strict=True)]


def _folders(root: Path, out: Path) -> _Folders:
    listing = list_sources(root, PHOTO_SUFFIXES | SLIDE_SUFFIXES, "photo or slide", out)
    files: dict[str, list[Path]] = {source.group: [] for source in listing.sources if source.group is not None}
    for source in listing.sources:
        if source.group is not None and not source.problem:
            files[source.group].append(source.path)
    return _Folders(files, [source.problem for source in listing.sources if source.problem], listing.notes)
