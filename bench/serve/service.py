"""The HTTP service. It keeps nothing: a photo is in memory until it is answered, and the phone holds the count."""

import asyncio
import base64
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec
import numpy as np
from fastapi import FastAPI, HTTPException, UploadFile
from fastapi.responses import HTMLResponse
from starlette.formparsers import MultiPartParser

from bench.clinical.counter import CellCounter
from bench.clinical.counts import Cell, Observation
from bench.clinical.preparation import CHECKED_PHOTOS
from bench.clinical.review import NOT_A_CELL
from bench.clinical.tally import PhotoCount, Tallied
from bench.core.errors import UserError
from bench.core.parallel import evenly
from bench.imaging.decode import TooLargeError
from bench.imaging.photo import Photo
from bench.quality.nuclei import FEATURES
from bench.report.document import Document, Table
from bench.serve.guard import ServerLimits
from bench.serve.messages import Counts, Features, Found, FoundCell, Health, ModelInfo, Summary, TalliedPhoto
from bench.serve.page import PREVIEW_SIDE, as_jpeg, colours_for, page_app
from bench.serve.summary import summary_of

_DETAIL_FOR_CROPS = 2400


def describe_model(model: CellCounter) -> ModelInfo:
    stages = model.pipeline.stages()
    preprocessings = [stage.run.read_spec().preprocessing for stage in stages]
    least = _DETAIL_FOR_CROPS if any(stage.margin is not None for stage in stages) else 1024
    side = max(least, *(2 * preprocessing.image_size for preprocessing in preprocessings))
    return ModelInfo(
        name=model.spec.name,
        digest=model.digest(),
        classes=model.classes,
        roles={name: model.roles.describe(name) for name in model.classes},
        learnt_from=model.learnt_from,
        colours=colours_for(model.classes),
        long_side=side if all(preprocessing.kind == "whole_image" for preprocessing in preprocessings) else None,
        takes_features=model.pipeline.splits_at_features,
    )


def create_app(model: CellCounter, token: str | None = None, limits: ServerLimits | None = None) -> FastAPI:
    limits = limits or ServerLimits()
    info = describe_model(model)
    workers = ThreadPoolExecutor(model.threads)
    MultiPartParser.spool_max_size = 2**31  # else a large upload would pass through a temporary file
    app = page_app("phone", token, limits)

    async def queued[T](work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(workers, work)

    async def answer(find: Callable[[], Found]) -> Found:
        return (await queued(find)).model_copy(update={"model": info.digest})

    @app.get("/health")
    async def health() -> Health:
        """Whether the server is up. It needs no token."""
        return Health()

    @app.get("/model")
    async def described() -> ModelInfo:
        """The model's classes, and how far a photo may be shrunk for it."""
        return info

    @app.post("/predict")
    async def predict(file: UploadFile, preview: bool = False) -> Found:
        """One photo's cells. 413: too large. 415: no image. 503: the queue is full."""
        content = await file.read()
        return await answer(lambda: _predict(model, content, limits, preview))

    @app.post("/classify")
    async def classify(body: Features) -> Found:
        """A cell's class from features that the client has extracted, where /model says that it takes them."""
        return await answer(lambda: _classify(model, body.features))

    @app.post("/tally")
    async def tally(body: Counts) -> Summary:
        """The plasma share or the differential of a running count, its quality check, and what to review next."""
        if body.model not in (None, info.digest):
            raise HTTPException(409, "These cells are another model's. Send the photos again.")
        labels = {cell.label for photo in body.photos for cell in photo.cells} - {NOT_A_CELL}
        if unknown := labels.union(body.counts, *(photo.counts for photo in body.photos)) - set(model.classes):
            raise HTTPException(422, f"{sorted(unknown)[0][:60]!r} is not one of the classes {model.classes}.")
        return await queued(lambda: summary_of(_tally(model, body), model.learnt_from))

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse(_api_document(app.openapi()).html())

    return app


def _predict(model: CellCounter, content: bytes, limits: ServerLimits, with_preview: bool) -> Found:
    started = time.perf_counter()
    try:
        photo = Photo.of(content, "The upload", model.mpp)
        width, height = photo.size
        if width * height > 1e6 * limits.megapixels:
            limit = f"{limits.megapixels:g} megapixels"
            raise TooLargeError(f"The upload: {width}×{height} is past the limit of {limit}. Shrink it.")
        result = model.examine(photo)
        preview = as_jpeg(photo.view(min(PREVIEW_SIDE, max(photo.size)))) if with_preview else None
    except UserError as error:
        raise HTTPException(413 if isinstance(error, TooLargeError) else 415, str(error)) from error
    found = _found(model, result.cells, started)
    found.size, found.sketch = result.size, base64.b64encode(np.asarray(result.sketch).tobytes()).decode()
    found.preview = base64.b64encode(preview).decode() if preview else None
    if result.observation:
        found.nuclei = [[field.round(3).tolist() for field in fields] for fields in result.observation.nuclei]
        found.lamp, found.field_share = result.observation.lamp, result.observation.field_share
    return found


def _classify(model: CellCounter, features: list[float]) -> Found:
    started = time.perf_counter()
    return _found(model, model.cells_of(model.pipeline.from_features(np.array(features, np.float32))), started)


def _found(model: CellCounter, cells: list[Cell], started: float) -> Found:
    counts = dict.fromkeys(model.classes, 0) | Counter(cell.label for cell in cells)
    listed = [FoundCell(**msgspec.structs.asdict(cell)) for cell in cells]
    return Found(cells=listed, counts=counts, seconds=time.perf_counter() - started)


def _tally(model: CellCounter, body: Counts) -> Tallied:
    """The same photos are checked as in `predict`: some, spread evenly over all."""
    photos = [*body.photos, *(TalliedPhoto(counts={}, nuclei=nuclei) for nuclei in body.nuclei)]
    checked, counted = set(evenly(range(len(photos)), CHECKED_PHOTOS)), []
    for at, photo in enumerate(photos):
        sketch = np.frombuffer(base64.b64decode(photo.sketch), np.uint8) if photo.sketch else None
        nuclei = [[np.reshape(field, (-1, len(FEATURES))) for field in fields] for fields in photo.nuclei]
        observation = Observation(nuclei, photo.lamp, photo.field_share) if at in checked else None
        name, cells = photo.name or f"Photo {at + 1}", [cell.shown() for cell in photo.cells]
        counted.append(PhotoCount(name, photo.counts, False, sketch, observation, cells, photo.is_checked))
    counted += [PhotoCount("photo", {}, is_unreadable=True)] * body.missing
    return model.tally(counted, model.quality_of(counted), body.counts, body.waiting)


def _api_document(api: dict[str, Any]) -> Document:
    document = Document("The cellbench service", [api["info"]["description"]], links={"openapi.json": "openapi.json"})
    for path, methods in api["paths"].items():
        for method, operation in methods.items():
            rows = [["Does", "", operation["description"]]]
            for verb, body in (("Takes", operation.get("requestBody", {})), ("Gives", operation["responses"]["200"])):
                for kind, content in body.get("content", {}).items():
                    fields = api["components"]["schemas"][content["schema"]["$ref"].rpartition("/")[2]]["properties"]
                    meanings = {
                        name: field.get("description") or field.get("type", "") for name, field in fields.items()
                    }
                    rows += [[f"{verb} {kind}", name, meaning] for name, meaning in meanings.items()]
            document.tables.append(Table(f"{method.upper()} {path}", ["", "Field", "Meaning"], rows))
    return document
