"""`review`: a page on this computer, to confirm or correct the cells of `predict` or `slide`."""

import secrets
from pathlib import Path

import msgspec

from bench.config.invocation import Invocation
from bench.runs.job import locked
from bench.serve.corrections import Corrections
from bench.serve.listening import Port, address_of, listen, server_for
from bench.serve.review_service import create_review_app
from bench.serve.reviewable import open_folder


class ReviewSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    source: str
    originals: str | None
    port: Port


def job(invocation: Invocation) -> None:
    settings = invocation.settings(ReviewSettings)
    folder = Path(settings.source).expanduser()
    source = open_folder(folder, Path(settings.originals).expanduser() if settings.originals else None)
    path = folder / "corrections"
    if_taken = f"{folder} is being reviewed already. Use that page, or stop it with Ctrl-C."
    with locked(path, if_taken), listen("127.0.0.1", settings.port) as listener:
        # Loopback is open to a computer's other users, and these are patients' photos.
        token = secrets.token_urlsafe(16)
        app = create_review_app(Corrections(path, source), token)
        print(f"Review at {address_of(listener)}/#token={token}")
        print(f"Each answer is saved at once in {path}, a dataset for `adapt`. Ctrl-C stops it.", flush=True)
        server_for(app).run([listener])
