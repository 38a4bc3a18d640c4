"""The page that `serve` and `review` share, behind the guard."""

from pathlib import Path
from string import Template
from typing import Literal

import cv2
import numpy as np
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response

import bench
from bench.core.errors import UserError
from bench.report.document import RESEARCH_ONLY
from bench.report.overlay import PALETTE
from bench.serve.guard import Guard, ServerLimits

PREVIEW_SIDE = 2048

_STATIC = Path(__file__).with_name("static")
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css"}  # Windows' registry may call a script plain text


def page_app(mode: Literal["phone", "folder"], token: str | None, limits: ServerLimits) -> FastAPI:
    """`mode` names the script that starts the page."""
    # FastAPI's own documentation pages load their scripts from another host.
    app = FastAPI(
        title="cellbench", version=bench.__version__, description=RESEARCH_ONLY, docs_url=None, redoc_url=None
    )
    index = Template((_STATIC / "index.html").read_text("utf-8")).substitute(mode=mode)
    assets = {f"/static/{file.name}": file for file in _STATIC.iterdir() if file.suffix in _MEDIA_TYPES}
    # None of these tells of a patient or the model.
    open_paths = {"/", "/health", "/docs", "/openapi.json", *assets}
    app.add_middleware(Guard, token=token, limits=limits, open_paths=open_paths)

    async def static(request: Request) -> Response:
        file = assets.get(request.url.path)
        return Response(file.read_bytes(), media_type=_MEDIA_TYPES[file.suffix]) if file else HTMLResponse(index)

    for path in ("/", *assets):
        app.add_route(path, static, include_in_schema=False)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        """The usual answer would echo the input, which may be an image or not a number."""
        first = error.errors()[0]
        return JSONResponse({"detail": f"{'.'.join(map(str, first['loc']))[:200]}: {first['msg']}. See /docs."}, 422)

    @app.exception_handler(UserError)
    async def refused(request: Request, error: UserError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 422)

    return app


def colours_for(classes: list[str]) -> list[str]:
    return ["#{:02x}{:02x}{:02x}".format(*PALETTE[at % len(PALETTE)]) for at in range(len(classes))]


def as_jpeg(pixels: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()
