"""Running the service under uvicorn."""

import errno
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import msgspec
import psutil
import uvicorn
from fastapi import FastAPI

from bench.core.errors import UserError

Port = Annotated[int, msgspec.Meta(ge=0, le=65535)]


def listen(host: str, port: int) -> socket.socket:
    """Before the model loads, so that a taken port is reported at once. Port 0 is any free one."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        key = "host" if isinstance(error, socket.gaierror) or error.errno == errno.EADDRNOTAVAIL else "port"
        raise UserError(f"Cannot listen on {host}, port {port} ({error.strerror}). Choose another {key}=.") from error
    # Else a short answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    """For a server on all interfaces, the first one that a phone could reach."""
    host, port = listener.getsockname()[:2]
    if host in ("0.0.0.0", "::"):
        state = psutil.net_if_stats()
        interfaces = sorted(psutil.net_if_addrs().items(), key=lambda pair: not pair[0].lower().startswith(("e", "w")))
        running = [addresses for name, addresses in interfaces if name in state and state[name].isup]
        hosts = [entry.address for addresses in running for entry in addresses if entry.family == listener.family]
        host = next((name for name in hosts if not name.startswith(("127.", "::1", "fe80"))), "localhost")
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def server_for(app: FastAPI) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(app, log_level="error", access_log=False, server_header=False, timeout_graceful_shutdown=5)
    )


@contextmanager
def on_loopback(app: FastAPI) -> Iterator[str]:
    """A real server in the background, and its address."""
    with listen("127.0.0.1", 0) as listener:
        server = server_for(app)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield address_of(listener)
        finally:
            server.should_exit = True
            thread.join()
