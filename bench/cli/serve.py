"""`serve`: an HTTP service, with a page for phones."""

import os
import re
import secrets
import sys

import segno

from bench.clinical.loading import CounterSettings
from bench.config.invocation import Invocation
from bench.core.errors import UserError
from bench.serve.guard import ServerLimits, is_loopback
from bench.serve.listening import Port, address_of, listen, server_for
from bench.serve.service import create_app


class ServeSettings(CounterSettings, frozen=True, kw_only=True, forbid_unknown_fields=True):
    host: str
    port: Port
    token: str | None
    limits: ServerLimits


def job(invocation: Invocation) -> None:
    settings = invocation.settings(ServeSettings)
    token = settings.token or os.environ.get("BENCH_TOKEN")
    if token and not re.fullmatch(r"[\w.~-]{8,}", token, re.ASCII):
        raise UserError("A token needs eight or more letters, digits, dots, dashes or underscores.")
    with listen(settings.host, settings.port) as listener:
        local = is_loopback(listener.getsockname()[0])
        token = token or (None if local else secrets.token_urlsafe(16))
        app, address = create_app(settings.load(), token, settings.limits), address_of(listener)
        # After the #, the token is never sent in a request line, so no log holds it.
        link = f"{address}/#token={token}" if token else address
        print(f"Serving on {link}; the API is at {address}/docs. Ctrl-C stops it.")
        if token:
            print(f"Token: {token}")
        if not local:
            segno.make(link).terminal(compact=True)
            print("The connection is not encrypted: use it on a network that you trust.")
        sys.stdout.flush()
        server_for(app).run([listener])
