"""Kept-alive connections to one server."""

from __future__ import annotations

import base64
import os
import selectors
import ssl
import threading
import time
import urllib.request
import weakref
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import unquote, urlsplit

# The server closes a connection after two idle minutes, and many proxies do after one.
_IDLE_SECONDS = 50
_MOST_IDLE = 64

_Idle = list[tuple[HTTPConnection, float, int]]


class Pool:
    def __init__(self, url: str, ssl_context: ssl.SSLContext | None) -> None:
        parts = urlsplit(url)
        self.prefix = parts.path
        self._host = parts.netloc
        self.tls = (ssl_context or ssl.create_default_context()) if parts.scheme == "https" else None
        self._lock = threading.Lock()
        self._idle: _Idle = []
        weakref.finalize(self, _close, self._idle)

    def take(self) -> HTTPConnection:
        """An idle connection, or a new one that is yet to connect."""
        while True:
            with self._lock:
                if not self._idle:
                    break
                connection, since, pid = self._idle.pop()
            # After a fork the socket is still the parent's.
            if pid == os.getpid() and time.monotonic() - since < _IDLE_SECONDS and not _hung_up(connection):
                return connection
            connection.close()
        return self._new()

    def give_back(self, connection: HTTPConnection) -> None:
        with self._lock:
            if connection.sock is not None and len(self._idle) < _MOST_IDLE:
                self._idle.append((connection, time.monotonic(), os.getpid()))
                return
        connection.close()

    def close(self) -> None:
        with self._lock:
            _close(self._idle)

    def _new(self) -> HTTPConnection:
        if self.tls is None:
            return HTTPConnection(self._host)
        address = urllib.request.getproxies().get("https")
        if not address or urllib.request.proxy_bypass(self._host):
            return HTTPSConnection(self._host, context=self.tls)
        proxy = urlsplit(address if "//" in address else "//" + address)
        login = base64.b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
        connection = HTTPSConnection(proxy.hostname or "", proxy.port or 80, context=self.tls)
        connection.set_tunnel(self._host, headers={"Proxy-Authorization": "Basic " + login} if proxy.username else None)
        return connection


def _close(idle: _Idle) -> None:
    while idle:
        idle.pop()[0].close()


def _hung_up(connection: HTTPConnection) -> bool:
    """An idle connection has something to read only when the server has closed it."""
    with selectors.DefaultSelector() as selector:
        selector.register(connection.sock, selectors.EVENT_READ)
        return bool(selector.select(0))
