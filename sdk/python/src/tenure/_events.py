"""Server-sent events."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from ._errors import TransportError
from ._request import Request


class EventReader:
    """Reads a stream's events, and keeps the request pointed at where to resume."""

    def __init__(self, request: Request, last_event_id: str | None) -> None:
        self.ended = False
        self._request = request
        self._rest = b""
        request.headers["accept"] = "text/event-stream"
        if last_event_id is not None:
            request.headers["last-event-id"] = last_event_id

    def closed(self) -> None:
        if not self.ended:
            raise self._request.broken("the stream closed before its end")

    def broke(self, error: TransportError) -> float:
        """The seconds to wait before resuming. Raises the error once that has failed too often."""
        self._rest = b""
        return self._request.pause(error)

    def feed(self, chunk: bytes) -> Iterator[Any]:
        *events, self._rest = (self._rest + chunk).split(b"\n\n")
        for event in events:
            self._request.progressed()
            fields = dict(line.partition(": ")[::2] for line in event.decode().split("\n"))
            if "id" in fields:
                self._request.headers["last-event-id"] = fields["id"]
            if fields.get("event") == "end":
                self.ended = True
            elif "event" in fields:
                yield {**json.loads(fields["data"]), "event": fields["event"], "id": fields["id"]}
            elif "data" in fields:
                yield json.loads(fields["data"])
