"""The synchronous client."""

from __future__ import annotations

import copy
import ssl
from collections.abc import Mapping
from typing import Any

from . import models
from ._cancellation import Cancellation
from ._operations import Operations
from ._pool import Pool
from ._settings import Credential, Settings
from ._transport import Transport
from ._waiting import Until, Waiting, result_of


class Client(Operations):
    """Calls a Tenure server. Threads may share one.

    Args:
        url: TENURE_URL by default, and then what `tenure dev` wrote to .tenure/env.
        api_key: A key or a token, or a function that gives the current one. It is found as url is.
        namespace: For the calls that name none. TENURE_NAMESPACE by default.
        timeout: How many seconds the server may be silent in one try, beyond a call's wait_seconds.
            By default a little longer than the server gives the operation.
        max_retries: How often a call that is safe to repeat is tried again. 4 by default.
        headers: Sent with every request.
        ssl_context: For a private certificate authority or a client certificate.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: Credential | None = None,
        *,
        namespace: str | None = None,
        timeout: float | None = None,
        max_retries: int | None = None,
        headers: Mapping[str, str] | None = None,
        ssl_context: ssl.SSLContext | None = None,
    ) -> None:
        settings = Settings.find(url, api_key).changed(namespace, timeout, max_retries, headers)
        self._transport = Transport(settings, Pool(settings.url, ssl_context), Cancellation())

    def with_options(
        self,
        *,
        namespace: str | None = None,
        timeout: float | None = None,
        max_retries: int | None = None,
        headers: Mapping[str, str] | None = None,
        request_id: str | None = None,
        cancellation: Cancellation | None = None,
    ) -> Client:
        """A client with other options on the same connections. It is cheap enough to make for one call."""
        other, transport = copy.copy(self), self._transport
        settings = transport.settings.changed(namespace, timeout, max_retries, headers, request_id)
        other._transport = Transport(settings, transport.pool, cancellation or transport.cancellation)
        return other

    def wait_for_run(self, run_id: str, *, until: Until = "end", timeout: float | None = None) -> models.Run:
        """Give the run once it has ended, or with until="question" also once it asks. Raises WaitTimeout.

        If the run is continued, this waits for its latest successor, and gives that.
        """
        waiting = Waiting(until, timeout)
        while True:
            run = self.get_run(run_id, wait_seconds=waiting.seconds(), until=until, latest=True)
            if waiting.over(run):
                return run

    def wait_for_result(self, run_id: str, *, timeout: float | None = None) -> Any:
        """Give the result of the run, or of its last successor. Raises RunFailed if there is none, or WaitTimeout."""
        return result_of(self.wait_for_run(run_id, timeout=timeout))

    def close(self) -> None:
        """Close the idle connections."""
        self._transport.pool.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client({self._transport.settings.url!r})"
