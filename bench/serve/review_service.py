"""What the page of `review` asks for. Samples and photos go by their position, so no request names a file."""

import threading
from collections.abc import Sequence
from typing import Any

import msgspec
from fastapi import FastAPI, HTTPException
from fastapi.responses import Response
from pydantic import BaseModel

from bench.clinical.review import NOT_A_CELL, ReviewedPhoto
from bench.core.errors import UserError
from bench.core.files import digest_of
from bench.serve.corrections import Corrections
from bench.serve.guard import ServerLimits
from bench.serve.messages import Answers, Summary
from bench.serve.page import as_jpeg, page_app
from bench.serve.reviewable import FoundPhoto


class Save(BaseModel):
    revision: str  # of the answers that these build on
    photos: dict[int, Answers]


class Saved(BaseModel):
    revision: str
    summary: Summary


def create_review_app(corrections: Corrections, token: str | None) -> FastAPI:
    app = page_app("folder", token, ServerLimits())
    source = corrections.source
    one_at_a_time = threading.Lock()
    names = list(source.samples)
    summaries: dict[str, Summary] = {}

    def answers_in(name: str) -> list[ReviewedPhoto]:
        return list(map(corrections.answers_for, source.samples[name]))

    def revision_of(name: str, answers: Sequence[ReviewedPhoto]) -> str:
        return digest_of([name, answers])

    @app.get("/samples")
    def samples() -> dict[str, Any]:
        with one_at_a_time:
            for name in set(names) - set(summaries):
                is_reviewed = corrections.is_reviewed(name)
                summaries[name] = source.summary(name, answers_in(name)) if is_reviewed else source.first_summary(name)
            listed = [{"name": name, **summaries[name].model_dump(exclude={"review_order"})} for name in names]
        folder = corrections.path.absolute()
        return {
            "folder": folder.parent.name,
            "corrections": str(folder),
            "model": source.model,
            "has_photos": source.has_photos,
            "samples": listed,
        }

    @app.get("/samples/{number}")
    def sample(number: int) -> dict[str, Any]:
        name = _item(names, number)
        with one_at_a_time:
            answers = answers_in(name)
        photos = [
            {"name": photo.name, "size": photo.size, "refused": photo.error, **msgspec.to_builtins(answer._asdict())}
            for photo, answer in zip(source.samples[name], answers, strict=True)
        ]
        return {"name": name, "revision": revision_of(name, answers), "photos": photos}

    @app.post("/samples/{number}")
    def save(number: int, body: Save) -> Saved:
        name = _item(names, number)
        photos = source.samples[name]
        changed = {at: _checked(given, _item(photos, at), corrections) for at, given in body.photos.items()}
        with one_at_a_time:
            before = answers_in(name)
            after = [changed.get(at, answers) for at, answers in enumerate(before)]
            # The same request may come twice, if the first answer was lost.
            if body.revision != revision_of(name, before) and (after != before or not changed):
                raise HTTPException(409, "This sample was changed elsewhere. Reload the page to see it as it is saved.")
            try:
                if changed:
                    corrections.save({photos[at].name: answers for at, answers in changed.items()})
            except OSError as error:
                raise HTTPException(507, f"{corrections.path}: cannot be written ({error.strerror}).") from error
            summaries[name] = source.summary(name, after)
            return Saved(revision=revision_of(name, after), summary=summaries[name])

    @app.get("/samples/{number}/{at}")
    def picture(number: int, at: int) -> Response:
        photo = _item(source.samples[_item(names, number)], at)
        return Response(as_jpeg(source.pixels(photo)), media_type="image/jpeg")

    return app


def _item[T](items: Sequence[T], at: int) -> T:
    if not 0 <= at < len(items):
        raise HTTPException(404, "There is no such sample or photo. Reload the page.")
    return items[at]


def _checked(given: Answers, photo: FoundPhoto, corrections: Corrections) -> ReviewedPhoto:
    """The model's own cells come first and unchanged, and then any that it missed."""
    source, cells = corrections.source, [cell.shown() for cell in given.cells]
    own, added = cells[: len(photo.cells)], cells[len(photo.cells) :]
    as_found = [(cell.predicted or cell.label, cell.score, cell.box) for cell in own]
    can_add = source.has_boxes and source.has_photos
    if (
        photo.error
        or as_found != [(cell.label, cell.score, cell.box) for cell in photo.cells]
        or not all(can_add and cell.box and cell.score is None for cell in added)
        or not {cell.label for cell in cells} <= {*source.model.classes, NOT_A_CELL}
    ):
        raise UserError(f"These answers are not of the cells in {photo.name}. Reload the page.")
    return ReviewedPhoto(cells, given.is_checked)
