"""Fixtures. `go test ./sdk -run TestPython` starts the server, and sdk/proxy_test.go describes its test routes."""

import asyncio
import inspect
import json
import os
import secrets
import threading
import urllib.request

import pytest

from tenure import Client, Worker
from tenure.aio import AsyncClient, AsyncDownload


def ask_proxy(method, path):
    with urllib.request.urlopen(urllib.request.Request(os.environ["TENURE_URL"] + path, method=method)) as response:
        return json.load(response)


class Blocking:
    """Gives the async client the face of the sync one, so that one test serves both."""

    def __init__(self, target, loop):
        self._target, self._loop = target, loop

    def _settle(self, value):
        if inspect.isawaitable(value):
            value = self._loop.run_until_complete(value)
        return (
            Blocking(value, self._loop) if isinstance(value, AsyncClient | AsyncDownload) or inspect.isasyncgen(value) else value
        )

    def __getattr__(self, name):
        member = getattr(self._target, name)
        return (lambda *args, **kwargs: self._settle(member(*args, **kwargs))) if callable(member) else member

    def __iter__(self):
        items = aiter(self._target)
        try:
            while True:
                yield self._settle(anext(items))
        except StopAsyncIteration:
            return

    def __repr__(self):
        return repr(self._target)


@pytest.fixture
def key():
    """A key with every grant, in a tenant of the test's own."""
    return ask_proxy("POST", "/test/tenants")["key"]


@pytest.fixture(params=["sync", "async"])
def connect(request):
    """Makes clients. A test that uses this, or client, runs once with each kind."""
    loop = asyncio.new_event_loop()
    made = []

    def make(*args, **kwargs):
        made.append(Client(*args, **kwargs) if request.param == "sync" else Blocking(AsyncClient(*args, **kwargs), loop))
        return made[-1]

    yield make
    for client in made:
        client.close()
    loop.run_until_complete(loop.shutdown_asyncgens())
    loop.close()


@pytest.fixture
def client(connect, key):
    return connect(api_key=key)


@pytest.fixture
def sync_client(key):
    with Client(api_key=key) as client:
        yield client


@pytest.fixture
def faulty():
    """Gives a client whose next call meets those faults, and a function that lists the headers of its tries."""

    def make(client, faults, **options):
        request_id = secrets.token_hex(8)
        changed = client.with_options(headers={"Test-Faults": faults}, request_id=request_id, **options)
        return changed, lambda: ask_proxy("GET", "/test/tries?id=" + request_id)

    return make


@pytest.fixture
def worker(key):
    return Worker(api_key=key, concurrency=2)


@pytest.fixture
def serve(sync_client):
    """Runs a worker until the test ends, and returns once it has registered its last handler, which is named."""
    running = []

    def start(worker, handler):
        thread = threading.Thread(target=worker.run)
        running.append((worker, thread))
        thread.start()
        while not any(h["name"] == handler for h in sync_client.list_handlers_iter()):
            thread.join(0.02)
            assert thread.is_alive()
        return thread

    yield start
    for worker, thread in running:
        worker.stop()
        thread.join()
