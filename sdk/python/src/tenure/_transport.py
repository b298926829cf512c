"""HTTP on the standard library."""

from __future__ import annotations

import os
import socket
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPException, IncompleteRead
from itertools import chain, islice
from typing import Any, TypeVar

from ._cancellation import Cancellation
from ._download import DownloadHead
from ._errors import APIError, Cancelled, TransportError
from ._events import EventReader
from ._operation import Operation
from ._pool import Pool
from ._request import CONNECT_TIMEOUT, PROBLEM_BYTES, Request
from ._settings import Settings
from ._upload import CHUNK, Content

T = TypeVar("T")


class _Exchange:
    """One try of a request. It holds a connection until it is closed."""

    def __init__(self, transport: Transport, request: Request) -> None:
        self._request, self._pool, self._cancellation = request, transport.pool, transport.cancellation
        headers = request.wire_headers()
        self._connection = self._pool.take()
        self._forget: Callable[[], object] = lambda: None
        self._reusable = self._closed = False
        try:
            self._send(headers)
            with self._network():
                self._response = self._connection.getresponse()
        except BaseException:
            self._forget()
            self._connection.close()
            raise
        self.status = self._response.status
        self.headers = {name.lower(): value for name, value in self._response.getheaders()}
        if not request.answered(self.status, self.headers):
            with self, self._network():
                body = self._response.read(PROBLEM_BYTES)
            raise request.refusal(self.status, self.headers, body)

    def _send(self, headers: dict[str, bytes]) -> None:
        request, connection = self._request, self._connection
        method, target = request.operation.method, self._pool.prefix + request.target
        with self._network():
            if connection.sock is None:
                connection.timeout = min(request.timeout, CONNECT_TIMEOUT)
                connection.connect()
            sock = connection.sock
            sock.settimeout(request.timeout)
            self._forget = self._cancellation.on_cancel(lambda: _interrupt(sock))
            if request.upload is None:
                self._reusable = self._write(connection.request, method, target, request.body, headers)
                return
            connection.putrequest(method, target)
            for name, value in {**headers, "transfer-encoding": b"chunked"}.items():
                connection.putheader(name, value)
            connection.endheaders()
        # An error in reading the content is the caller's own, and passes through as it is.
        chunks = chain(filter(None, request.upload.chunks()), [b""])
        self._reusable = all(self._write(connection.send, b"%x\r\n%b\r\n" % (len(chunk), chunk)) for chunk in chunks)

    def _write(self, send: Callable[..., None], *args: object) -> bool:
        """Tells whether the server still listens. One that refuses a body hangs up, and has said why."""
        with self._network(), suppress(ConnectionError, ssl.SSLEOFError):
            send(*args)
            return True
        return False

    @contextmanager
    def _network(self) -> Iterator[None]:
        try:
            yield
        except (OSError, HTTPException) as error:
            if self._cancellation.cancelled:
                raise Cancelled(f"{self._request.operation.id} was cancelled") from None
            raise self._request.broken(error, isinstance(error, TimeoutError)) from error

    def read(self) -> bytes:
        with self, self._network():
            return self._response.read()

    def chunks(self) -> Iterator[bytes]:
        with self, self._network():
            while chunk := self._response.read1(CHUNK):
                yield chunk
            if self._response.length:
                raise IncompleteRead(b"", self._response.length)

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._forget()
        whole = self._response.isclosed() and not self._response.length
        self._response.close()
        if whole and self._reusable and not self._cancellation.cancelled:
            self._pool.give_back(self._connection)
        else:
            self._connection.close()

    def __enter__(self) -> None:
        pass

    def __exit__(self, failure: object, *_: object) -> None:
        self._reusable &= failure is None
        self.close()


def _interrupt(sock: socket.socket) -> None:
    with suppress(OSError):
        # Not SSLSocket's own, which would pull its state from under the thread that reads.
        socket.socket.shutdown(sock, socket.SHUT_RDWR)


class Download(DownloadHead):
    """Content as it arrives. Iterate over it, read it or save it, once; or else close it."""

    def __init__(self, exchange: _Exchange) -> None:
        super().__init__(exchange.status, exchange.headers)
        self._exchange = exchange

    def __iter__(self) -> Iterator[bytes]:
        return self._exchange.chunks()

    def read(self) -> bytes:
        return self._exchange.read()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the content to a file, which is left as it was if the download breaks off."""
        with self, self._replacing(path) as file:
            file.writelines(self)

    def close(self) -> None:
        self._exchange.close()

    def __enter__(self) -> Download:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@dataclass(frozen=True)
class Transport:
    settings: Settings
    pool: Pool
    cancellation: Cancellation

    def call(self, operation: Operation, arguments: Mapping[str, Any], content: Content | None = None) -> Any:
        return self.send(Request(self.settings, operation, arguments, content))

    def send(self, request: Request) -> Any:
        return self._retry(request, lambda exchange: request.decode(exchange.status, exchange.read()))

    def download(self, operation: Operation, arguments: Mapping[str, Any]) -> Download:
        return self._retry(Request(self.settings, operation, arguments, accept="*/*"), Download)

    def items(self, operation: Operation, arguments: Mapping[str, Any], max_items: int | None) -> Iterator[Any]:
        def every() -> Iterator[Any]:
            page = self.call(operation, arguments)
            yield from page["items"]
            while page["next_cursor"]:
                page = self.call(operation, {**arguments, "cursor": page["next_cursor"]})
                yield from page["items"]

        return islice(every(), max_items)

    def collect(self, operation: Operation, arguments: Mapping[str, Any], max_items: int | None) -> list[Any]:
        return list(self.items(operation, arguments, max_items))

    def follow(self, operation: Operation, arguments: Mapping[str, Any], last_event_id: str | None) -> Iterator[Any]:
        request = Request(self.settings, operation, arguments)
        events = EventReader(request, last_event_id)
        while not events.ended:
            with self._retry(request, Download) as stream:
                try:
                    for chunk in stream:
                        yield from events.feed(chunk)
                    events.closed()
                except TransportError as error:
                    self._pause(request, events.broke(error))

    def _retry(self, request: Request, read: Callable[[_Exchange], T]) -> T:
        while True:
            self._pause(request, 0)
            try:
                return read(_Exchange(self, request))
            except (APIError, TransportError) as error:
                self._pause(request, request.pause(error))

    def _pause(self, request: Request, seconds: float) -> None:
        if self.cancellation.wait(seconds):
            raise Cancelled(f"{request.operation.id} was cancelled")
