"""The async client, which needs the extra tenure[httpx]."""

from __future__ import annotations

import copy
import ssl
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from . import models
from ._async_operations import AsyncOperations
from ._async_transport import AsyncDownload, AsyncTransport, connect
from ._pool import Pool
from ._settings import Credential, Settings
from ._waiting import Until, Waiting, result_of

__all__ = ["AsyncClient", "AsyncDownload"]


class AsyncClient(AsyncOperations):
    """tenure.Client for asyncio, with the same arguments and methods. Cancel a call by cancelling its task."""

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
        pool = Pool(settings.url, ssl_context)
        self._transport = AsyncTransport(settings, connect(pool), pool)

    def with_options(
        self,
        *,
        namespace: str | None = None,
        timeout: float | None = None,
        max_retries: int | None = None,
        headers: Mapping[str, str] | None = None,
        request_id: str | None = None,
    ) -> AsyncClient:
        """A client with other options on the same connections. It is cheap enough to make for one call."""
        other = copy.copy(self)
        settings = self._transport.settings.changed(namespace, timeout, max_retries, headers, request_id)
        other._transport = replace(self._transport, settings=settings)
        return other

    async def wait_for_run(self, run_id: str, *, until: Until = "end", timeout: float | None = None) -> models.Run:
        """Give the run once it has ended, or with until="question" also once it asks. Raises WaitTimeout.

        If the run is continued, this waits for its latest successor, and gives that.
        """
        waiting = Waiting(until, timeout)
        while True:
            run = await self.get_run(run_id, wait_seconds=waiting.seconds(), until=until, latest=True)
            if waiting.over(run):
                return run

    async def wait_for_result(self, run_id: str, *, timeout: float | None = None) -> Any:
        """Give the result of the run, or of its last successor. Raises RunFailed if there is none, or WaitTimeout."""
        return result_of(await self.wait_for_run(run_id, timeout=timeout))

    async def close(self) -> None:
        """Close the connections, which the clients made by with_options share."""
        self._transport.pool.close()
        await self._transport.http.aclose()

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"AsyncClient({self._transport.settings.url!r})"
