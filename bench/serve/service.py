"""The HTTP service. It keeps nothing: a photo is in memory until it is answered, and the phone holds the count."""

import asyncio
import base64
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from typing import Any, TypeVar

import msgspec
import numpy as np
from fastapi import FastAPI, HTTPException, Request, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response
from starlette.formparsers import MultiPartParser

import bench
from bench.clinical.counter import CellCounter
from bench.clinical.counts import Cell, Observation, PatientResult
from bench.clinical.preparation import CHECKED_PHOTOS
from bench.clinical.tally import PhotoCount
from bench.core.errors import UserError
from bench.core.parallel import evenly
from bench.imaging.decode import TooLargeError
from bench.imaging.photo import Photo
from bench.quality.nuclei import FEATURES
from bench.report.document import RESEARCH_ONLY, Document, Table
from bench.report.overlay import PALETTE
from bench.report.predict_page import call_of, settledness
from bench.report.wording import percent
from bench.scoring.marrow import ENOUGH_CELLS
from bench.serve.guard import Guard, ServerLimits
from bench.serve.messages import CountedPhoto, Counts, Features, Found, FoundCell, Health, ModelInfo, Summary

T = TypeVar("T")

_STATIC = {
    "/": ("index.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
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
        colours=["#{:02x}{:02x}{:02x}".format(*PALETTE[at % len(PALETTE)]) for at in range(len(model.classes))],
        long_side=side if all(preprocessing.kind == "whole_image" for preprocessing in preprocessings) else None,
        takes_features=model.pipeline.splits_at_features,
    )


def create_app(model: CellCounter, token: str | None = None, limits: ServerLimits | None = None) -> FastAPI:
    limits, info, workers = limits or ServerLimits(), describe_model(model), ThreadPoolExecutor(model.threads)
    MultiPartParser.spool_max_size = 2**31  # else a large upload would pass through a temporary file
    # FastAPI's own documentation pages load their scripts from another host.
    app = FastAPI(
        title="cellbench", version=bench.__version__, description=RESEARCH_ONLY, docs_url=None, redoc_url=None
    )
    app.add_middleware(Guard, token=token, limits=limits)

    async def queued(work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(workers, work)

    @app.get("/health")
    async def health() -> Health:
        """Whether the server is up. It needs no token."""
        return Health()

    @app.get("/model")
    async def described() -> ModelInfo:
        """The model's classes, and how far a photo may be shrunk for it."""
        return info

    @app.post("/predict")
    async def predict(file: UploadFile) -> Found:
        """One photo's cells. 413: too large. 415: no image. 503: the queue is full."""
        content = await file.read()
        return await queued(lambda: _predict(model, content, limits))

    @app.post("/classify")
    async def classify(body: Features) -> Found:
        """A cell's class from features that the client has extracted, where /model says that it takes them."""
        return await queued(lambda: _classify(model, body.features))

    @app.post("/tally")
    async def tally(body: Counts) -> Summary:
        """The plasma share or the differential of a running count, and its quality check."""
        if unknown := {name for part in (body, *body.photos) for name in part.counts} - set(model.classes):  # type: ignore[attr-defined]
            raise HTTPException(422, f"{sorted(unknown)[0][:60]!r} is not one of the classes {model.classes}.")
        return await queued(lambda: _summary(_tally(model, body), model))

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        """The usual answer would echo the input, which may be an image or not a number."""
        first = error.errors()[0]
        return JSONResponse({"detail": f"{'.'.join(map(str, first['loc']))[:200]}: {first['msg']}. See /docs."}, 422)

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse(_api_document(app.openapi()).html())

    async def static(request: Request) -> Response:
        name, kind = _STATIC[request.url.path]
        return Response(files("bench.serve").joinpath("static", name).read_bytes(), media_type=kind)

    for path in _STATIC:
        app.add_route(path, static, include_in_schema=False)
    return app


def _predict(model: CellCounter, content: bytes, limits: ServerLimits) -> Found:
    started = time.perf_counter()
    try:
        photo = Photo.of(content, "The upload", model.mpp)
        width, height = photo.size
        if width * height > 1e6 * limits.megapixels:
            limit = f"{limits.megapixels:g} megapixels"
            raise TooLargeError(f"The upload: {width}×{height} is past the limit of {limit}. Shrink it.")
        result = model.examine(photo)
    except UserError as error:
        raise HTTPException(413 if isinstance(error, TooLargeError) else 415, str(error)) from error
    found = _found(model, result.cells, started)
    found.size, found.sketch = result.size, base64.b64encode(np.asarray(result.sketch).tobytes()).decode()
    if result.observation:
        found.nuclei = [[field.round(3).tolist() for field in fields] for fields in result.observation.nuclei]
        found.lamp, found.field_share = result.observation.lamp, result.observation.field_share
    return found


def _classify(model: CellCounter, features: list[float]) -> Found:
    started = time.perf_counter()
    try:
        return _found(model, model.cells_of(model.pipeline.from_features(np.array(features, np.float32))), started)
    except UserError as error:
        raise HTTPException(422, str(error)) from error


def _found(model: CellCounter, cells: list[Cell], started: float) -> Found:
    counts = dict.fromkeys(model.classes, 0) | Counter(cell.label for cell in cells)
    listed = [FoundCell(**msgspec.structs.asdict(cell)) for cell in cells]
    return Found(cells=listed, counts=counts, seconds=time.perf_counter() - started)


def _tally(model: CellCounter, body: Counts) -> PatientResult:
    """The same photos are checked as in `predict`: some, spread evenly over all."""
    photos = [*body.photos, *(CountedPhoto(counts={}, nuclei=nuclei) for nuclei in body.nuclei)]
    checked, counted = set(evenly(range(len(photos)), CHECKED_PHOTOS)), []
    for at, photo in enumerate(photos):
        sketch = np.frombuffer(base64.b64decode(photo.sketch), np.uint8) if photo.sketch else None
        nuclei = [[np.reshape(field, (-1, len(FEATURES))) for field in fields] for fields in photo.nuclei]
        observation = Observation(nuclei, photo.lamp, photo.field_share) if at in checked else None
        counted.append(PhotoCount(f"photo {at + 1}", photo.counts, sketch=sketch, observation=observation))
    counted += [PhotoCount("photo", {}, is_unreadable=True)] * body.missing
    return model.tally(counted, model.quality_of(counted), body.counts).result


def _summary(patient: PatientResult, model: CellCounter) -> Summary:
    if patient.marrow and patient.marrow.share is not None:
        lines = [f"Plasma cells {percent(patient.marrow.share, patient.marrow.interval)}: {call_of(patient.marrow)}"]
    elif patient.differential:
        lines = [f"{name} {percent(share.share, share.interval)}" for name, share in patient.differential.items()]
    else:
        lines = [f"{name}: {count:,}" for name, count in patient.counts.items() if count]
    if lines and (patient.marrow or patient.differential or not patient.settled):
        status = settledness(patient)
        lines.append(status[0].upper() + status[1:])
    lines += [f"{copy.capitalize()} is a copy of {first}, and counts once." for copy, first in patient.copies.items()]
    return Summary(
        counted=patient.counted,
        wanted=ENOUGH_CELLS,
        lines=lines,
        warning=patient.warning,
        learnt_from=model.learnt_from,
        result=msgspec.to_builtins(patient),
    )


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
