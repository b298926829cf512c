"""A run's chunks and usage as the server would keep them, for the test kit."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal
from typing import Any


@dataclass(frozen=True)
class Chunk:
    """What one call of ctx.write gave. Its step is None if that was outside any."""

    stream: str
    step: str | None
    data: Any


class MemoryOutput:
    def __init__(self) -> None:
        self.chunks: list[Chunk] = []
        """Those that no reset has made void."""
        self.usage: dict[str, Decimal] = {}
        self.written: list[tuple[int, object]] = []
        """The records from outside any step, each with the seq that the journal had when it was stored."""
        self._doubted: list[object] = []

    def apply(self, record: Any, seq: int) -> None:
        key = record.get("key")
        if key is None:
            content = {**record, "number": None}
            self.written.append((seq, content))
            if content in self._doubted:
                self._doubted.remove(content)
                return
        if record["kind"] == "chunk":
            self.chunks.append(Chunk(record["stream"], key, record["value"]))
        elif record["kind"] == "reset":
            self.chunks = [chunk for chunk in self.chunks if chunk.step != key]
        else:
            # As decimals, so that 0.1 and 0.2 make 0.3.
            self.add_usage({name: Decimal(str(amount)) for name, amount in record["usage"].items()})

    def add_usage(self, amounts: dict[str, Decimal]) -> None:
        for name, amount in amounts.items():
            self.usage[name] = self.usage.get(name, 0) + amount

    def doubt_from(self, seq: float) -> None:
        """The retry may take another path from that entry on, so what was written since is left out only if it comes again."""
        self._doubted += [content for at, content in self.written if at >= seq]
        self.written = [(at, content) for at, content in self.written if at < seq]
