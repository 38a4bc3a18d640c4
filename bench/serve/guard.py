"""What every request passes before its body is read: who it is from, how large it is, and whether there is room."""

import asyncio
import hmac
import ipaddress
from typing import Annotated
from urllib.parse import urlsplit

import msgspec
from fastapi import HTTPException
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_UPLOAD_SECONDS = 180
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src blob: data:; "
    "style-src 'self' 'unsafe-inline'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class ServerLimits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    megabytes: Annotated[float, msgspec.Meta(gt=0, le=1024)] = 40
    megapixels: Annotated[float, msgspec.Meta(gt=0, le=250)] = 110
    queue: Annotated[int, msgspec.Meta(ge=1)] = 24

    @property
    def bytes(self) -> int:
        return int(self.megabytes * 2**20)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, limits: ServerLimits, open_paths: set[str]) -> None:
        self.app, self.token, self.limits, self.open_paths, self.busy = app, token, limits, open_paths, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def guarded_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if refusal := self._refusal(scope, Headers(scope=scope)):
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            return await response(scope, receive, guarded_send)
        working = 1 if scope["method"] == "POST" else 0
        self.busy += working
        try:
            await self.app(scope, self._limited(receive), guarded_send)
        finally:
            self.busy -= working

    def _refusal(self, scope: Scope, headers: Headers) -> HTTPException | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        # With no token, a web page elsewhere could reach this port, by a form or by pointing its own name at it.
        if not self.token and not (is_loopback(_host_name(host)) and origin in (None, f"http://{host}")):
            return HTTPException(403, "This server has no token, so it answers only its own page on this computer.")
        given = headers.get("authorization", "").encode("latin-1")
        if (
            self.token
            and scope["path"] not in self.open_paths
            and not hmac.compare_digest(given, f"Bearer {self.token}".encode())
        ):
            advice = "Open the server's link or QR code again, or send its token as `Authorization: Bearer <token>`."
            return HTTPException(401, f"The token is missing or wrong. {advice}", {"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > self.limits.bytes:
            return self._too_large()
        if scope["method"] == "POST" and self.busy >= self.limits.queue:
            return HTTPException(503, "The queue is full. Send it again in a moment.", {"Retry-After": "1"})
        return None

    def _too_large(self) -> HTTPException:
        return HTTPException(
            413, f"The upload is past the limit of {self.limits.megabytes:g} MB. Send a smaller photo."
        )

    def _limited(self, receive: Receive) -> Receive:
        """A body may state no length, or stall while it holds a place in the queue."""
        received, deadline = 0, asyncio.get_running_loop().time() + _UPLOAD_SECONDS

        async def limited() -> Message:
            nonlocal received
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"The upload took over {_UPLOAD_SECONDS} s. Send a smaller photo.") from None
            if (received := received + len(message.get("body", b""))) > self.limits.bytes:
                raise self._too_large()
            return message

        return limited


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
