"""HTTP on httpx and asyncio. Large request bodies alone are sent from a thread."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from ._cancellation import Cancellation
from ._download import DownloadHead
from ._errors import APIError, TransportError
from ._events import EventReader
from ._operation import Operation
from ._pool import Pool
from ._request import CONNECT_TIMEOUT, Request
from ._settings import Settings
from ._transport import Transport
from ._upload import AsyncContent

try:
    import httpx
except ImportError as missing:
    raise ImportError("tenure.aio needs httpx: install tenure[httpx]") from missing

T = TypeVar("T")

_LARGE_BODY = 1 << 20


def connect(pool: Pool) -> httpx.AsyncClient:
    # Long polls hold their connections, so a cap on those would starve other calls.
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=64)
    return httpx.AsyncClient(verify=pool.tls or True, limits=limits)


@contextmanager
def _network(request: Request) -> Iterator[None]:
    try:
        yield
    except httpx.RequestError as error:
        # httpx's error holds the request, and so the credential.
        raise request.broken(error, isinstance(error, httpx.TimeoutException)) from None


def _blocking(source: AsyncIterable[bytes], loop: asyncio.AbstractEventLoop) -> Iterator[bytes]:
    """Lets another thread read what the loop makes."""
    chunks = aiter(source)

    async def read() -> bytes | None:
        return await anext(chunks, None)

    while (chunk := asyncio.run_coroutine_threadsafe(read(), loop).result()) is not None:
        yield chunk


class AsyncDownload(DownloadHead):
    """Content as it arrives. Iterate over it, read it or save it, once; or else close it."""

    def __init__(self, request: Request, response: httpx.Response) -> None:
        super().__init__(response.status_code, dict(response.headers))
        self._request, self._response = request, response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async with self:
            with _network(self._request):
                async for chunk in self._response.aiter_bytes():
                    yield chunk

    async def read(self) -> bytes:
        return b"".join([chunk async for chunk in self])

    async def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the content to a file, which is left as it was if the download breaks off."""
        async with self:
            with self._replacing(path) as file:
                async for chunk in self:
                    await asyncio.to_thread(file.write, chunk)

    async def close(self) -> None:
        await self._response.aclose()

    async def __aenter__(self) -> AsyncDownload:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


async def _unread(download: AsyncDownload) -> AsyncDownload:
    return download


@dataclass(frozen=True)
class AsyncTransport:
    settings: Settings
    http: httpx.AsyncClient
    pool: Pool

    async def call(self, operation: Operation, arguments: Mapping[str, Any], content: AsyncContent | None = None) -> Any:
        request = Request(self.settings, operation, arguments, content)
        if request.upload or len(request.body or b"") > _LARGE_BODY:
            return await self._in_thread(request)

        async def read(answer: AsyncDownload) -> Any:
            return request.decode(answer.status, await answer.read())

        return await self._retry(request, read)

    async def download(self, operation: Operation, arguments: Mapping[str, Any]) -> AsyncDownload:
        return await self._retry(Request(self.settings, operation, arguments, accept="*/*"), _unread)

    async def items(self, operation: Operation, arguments: Mapping[str, Any], max_items: int | None) -> AsyncIterator[Any]:
        while max_items is None or max_items > 0:
            page = await self.call(operation, arguments)
            for item in page["items"][:max_items]:
                yield item
            if not page["next_cursor"]:
                return
            arguments = {**arguments, "cursor": page["next_cursor"]}
            if max_items is not None:
                max_items -= len(page["items"])

    async def collect(self, operation: Operation, arguments: Mapping[str, Any], max_items: int | None) -> list[Any]:
        return [item async for item in self.items(operation, arguments, max_items)]

    async def follow(self, operation: Operation, arguments: Mapping[str, Any], last_event_id: str | None) -> AsyncIterator[Any]:
        request = Request(self.settings, operation, arguments)
        events = EventReader(request, last_event_id)
        while not events.ended:
            async with await self._retry(request, _unread) as stream:
                try:
                    async for chunk in stream:
                        for event in events.feed(chunk):
                            yield event
                    events.closed()
                except TransportError as error:
                    await asyncio.sleep(events.broke(error))

    async def _in_thread(self, request: Request) -> Any:
        """A server that refuses a large body hangs up, and asyncio would throw away the refusal that came first."""
        loop, cancellation, thread = asyncio.get_running_loop(), Cancellation(), ThreadPoolExecutor(1, "tenure")
        if request.upload and isinstance(request.upload.source, AsyncIterable):
            request.upload.source = _blocking(request.upload.source, loop)
        try:
            return await loop.run_in_executor(thread, Transport(self.settings, self.pool, cancellation).send, request)
        finally:
            cancellation.cancel()
            thread.shutdown(wait=False)

    async def _retry(self, request: Request, read: Callable[[AsyncDownload], Awaitable[T]]) -> T:
        while True:
            try:
                return await read(await self._send(request))
            except (APIError, TransportError) as error:
                await asyncio.sleep(request.pause(error))

    async def _send(self, request: Request) -> AsyncDownload:
        outgoing = self.http.build_request(
            request.operation.method,
            self.settings.url + request.target,
            headers={name.encode(): value for name, value in request.wire_headers().items()},
            content=request.body,
            timeout=httpx.Timeout(request.timeout, connect=min(request.timeout, CONNECT_TIMEOUT)),
        )
        with _network(request):
            answer = AsyncDownload(request, await self.http.send(outgoing, stream=True))
        if not request.answered(answer.status, answer.headers):
            raise request.refusal(answer.status, answer.headers, await answer.read())
        return answer
