"""The HTTP endpoints, and the limits on what they take in."""

from __future__ import annotations

import asyncio
import contextlib
import zlib
from collections.abc import Callable
from dataclasses import dataclass

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from .. import __version__
from . import protocol
from .protocol import Refusal, Signature
from .scheduler import Scheduler

_JSON_SIZE = "Inference-Header-Content-Length"
_VERSION = "1"
_LINGER_SECONDS = 5


@dataclass(frozen=True)
class Limits:
    requests: int
    body_bytes: int
    seconds: float


def _size_header(request: Request, name: str) -> int | None:
    text = request.headers.get(name)
    if text is None:
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 20):
        raise Refusal(400, f"{name} must be a number of bytes, but is {text[:40]!r}")
    return int(text)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Refusal(413, f"the request is larger than the limit of {limit} bytes (--max-request-mib)")


def _inflate(body: bytes, limit: int) -> bytes:
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32)  # With either header.
    try:
        plain = stream.decompress(body, limit + 1)
    except zlib.error as error:
        raise Refusal(400, f"the body cannot be decompressed: {error}") from None
    _check_size(len(plain), limit)
    if not stream.eof:
        raise Refusal(400, "the compressed body is cut short")
    return plain


async def _read_body(request: Request, limit: int) -> bytes:
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise Refusal(415, f"Content-Encoding must be gzip or deflate, but is {encoding[:40]!r}")
    _check_size(_size_header(request, "Content-Length") or 0, limit)
    pieces, size = [], 0
    try:
        async for piece in request.stream():
            size += len(piece)
            _check_size(size, limit)
            pieces.append(piece)
    except ClientDisconnect:
        raise Refusal(400, "the body is cut short") from None
    body = b"".join(pieces)
    return body if encoding == "identity" else _inflate(body, limit)


async def _discard_body(request: Request) -> None:
    with contextlib.suppress(ClientDisconnect, RuntimeError):  # The latter if it has all been read.
        async for _ in request.stream():
            pass


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        cause = f"{error.detail}: {request.method} {request.url.path}"
        return JSONResponse({"error": cause}, error.status_code, error.headers)
    if not isinstance(error, Refusal):
        error = Refusal(500, f"internal error: {error!r}")
    if request.headers.get("Connection", "").lower() == "close":
        # Closing while the client is still sending would reset the connection, and lose the answer.
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(_discard_body(request), _LINGER_SECONDS)
    headers = {"Retry-After": "1"} if error.status == 503 else None
    return JSONResponse({"error": error.cause}, error.status, headers)


class Front:
    def __init__(
        self,
        name: str,
        signature: Signature,
        scheduler: Scheduler,
        running: Callable[[], int],
        limits: Limits,
    ) -> None:
        """`running` counts the replicas that are up, and may block."""
        self._name, self._signature, self._scheduler = name, signature, scheduler
        self._running, self._limits = running, limits
        self._admitted = 0

    def application(self) -> Starlette:
        routes = [
            Route("/v2", self._server_metadata),
            Route("/v2/health/live", self._live),
            Route("/v2/health/ready", self._ready),
        ]
        for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
            routes += [
                Route(f"{model}/infer", self._infer, methods=["POST"]),
                Route(f"{model}/ready", self._ready),
                Route(model, self._model_metadata),
            ]
        return Starlette(
            routes=routes, exception_handlers=dict.fromkeys((Refusal, HTTPException, 500), _refuse)
        )

    def _check_model(self, request: Request) -> None:
        if (name := request.path_params.get("name", self._name)) != self._name:
            raise Refusal(404, f"there is no model {name!r}: this server has {self._name!r}")
        if (version := request.path_params.get("version", _VERSION)) != _VERSION:
            raise Refusal(404, f"there is no version {version!r}: the model has {_VERSION!r}")

    async def _server_metadata(self, request: Request) -> Response:
        return JSONResponse(
            {"name": "graphkiln", "version": __version__, "extensions": ["binary_tensor_data"]}
        )

    async def _live(self, request: Request) -> Response:
        return JSONResponse({"live": True})

    async def _ready(self, request: Request) -> Response:
        self._check_model(request)
        count = await asyncio.to_thread(self._running)
        return JSONResponse(
            {"name": self._name, "ready": count > 0, "replicas": count}, 200 if count else 503
        )

    async def _model_metadata(self, request: Request) -> Response:
        self._check_model(request)
        about = {"name": self._name, "versions": [_VERSION], "platform": "graphkiln"}
        return JSONResponse(about | self._signature.metadata())

    async def _infer(self, request: Request) -> Response:
        self._check_model(request)
        if self._admitted >= self._limits.requests:
            raise Refusal(503, f"overloaded: {self._admitted} requests are in progress (--max-requests)")
        self._admitted += 1
        try:
            return await self._answer(request)
        finally:
            self._admitted -= 1

    async def _answer(self, request: Request) -> Response:
        seconds = self._limits.seconds
        try:
            body = await asyncio.wait_for(_read_body(request, self._limits.body_bytes), seconds)
        except asyncio.TimeoutError:
            raise Refusal(408, f"the body did not arrive within {seconds:g} s (--timeout)") from None
        asked = protocol.decode(body, _size_header(request, _JSON_SIZE), self._signature)
        try:
            answer = await asyncio.wait_for(self._scheduler.submit(asked.inputs), seconds)
        except asyncio.TimeoutError:
            raise Refusal(503, f"no replica answered within {seconds:g} s (--timeout)") from None
        parameters = {"batch_size": answer.batch_size, "replica": answer.replica}
        fields: dict[str, object] = {
            "model_name": self._name,
            "model_version": _VERSION,
            "parameters": parameters,
        }
        text, *binary = protocol.encode(asked, answer.results, fields)
        if not binary:
            return Response(text, media_type="application/json")
        headers = {_JSON_SIZE: str(len(text))}
        return Response(b"".join([text, *binary]), headers=headers, media_type="application/octet-stream")
