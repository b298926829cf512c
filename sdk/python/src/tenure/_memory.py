"""A run as the server would keep it, in memory and on a virtual clock, for the test kit."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta, timezone
from typing import Any

from . import _json, models
from ._cancellation import Cancellation
from ._feed import is_output
from ._json import copied
from ._lease import Lease
from ._memory_output import MemoryOutput
from ._upload import Content, Upload

ChildRunner = Callable[[str, str, Any], "tuple[dict[str, Any], float] | None"]
"""Takes a wait's key, a handler's name and an input. Gives the child's outcome and how long it took, if it is known."""

_UNDO_ATTEMPTS = 3
_ANSWERER = "tester"


class MemoryRun:
    def __init__(
        self,
        run_id: str,
        retry: Mapping[str, Any],
        answers: Mapping[str, object],
        answered_by: Mapping[str, str],
        events: Mapping[str, Sequence[object]],
        run_child: ChildRunner,
    ) -> None:
        self.id, self._retry, self._answers, self._run_child = run_id, retry, answers, run_child
        self._answered_by = answered_by
        self._events = list(enumerate((name, copied(payload)) for name, payloads in events.items() for payload in payloads))
        self._taken: dict[str, list[tuple[int, tuple[str, Any]]]] = {}
        self._began = datetime.now(timezone.utc)
        self.now = 0.0
        """The virtual seconds since the run began."""
        self.seq = self.failures = 0
        self.entries: dict[str, Any] = {}
        self.waits: dict[str, Any] = {}
        self._due: dict[str, tuple[float, dict[str, Any]]] = {}
        """When each open wait ends, if it does, and the entry that it then gets."""
        self._inputs: dict[str, list[Any]] = {}
        self._rates: dict[str, float] = {}
        """When each throttle next allows a cost to be spent."""
        self.output = MemoryOutput()
        self.questions: dict[str, str] = {}
        self.undo_declared = False
        self.error: models.RunError | None = None
        self.result: Any = None
        self.successor: models.Successor | None = None
        self.ended = self.stuck = False

    def put(self, key: str, kind: str, **content: Any) -> None:
        self.seq += 1
        self.entries.pop(key, None)
        self.entries[key] = {"seq": self.seq, "key": key, "kind": kind, **content}

    def apply(self, record: Any) -> None:
        kind, key = record["kind"], record.get("key")
        if is_output(record):
            self.output.apply(record, self.seq)
        elif kind in ("step", "failure"):
            content = {name: record[name] for name in ("value", "error", "hint", "inside") if name in record}
            self.put(key, "value" if kind == "step" else kind, by_worker=True, **content)
        elif kind == "retry":
            self.waits[key] = {"key": key, "failed_tries": record["tries"]}
            self._due[key] = self.now + record["after_seconds"], {"kind": "retry", "tries": record["tries"]}
        elif kind == "wait":
            self._open(record["wait"])
        elif kind == "close" and not self.entries.get(key, {}).get("by_worker"):
            self._drop(key)
            self._events = sorted(self._events + self._taken.pop(key, []), key=lambda event: event[0])
            self.put(key, "closed", seconds=record["seconds"])
        elif kind == "settle":
            self.entries[key]["settled"] = True
        elif kind == "undo":
            self.undo_declared = True
        elif kind == "restart":
            self.failures = 0

    def _open(self, wait: Any) -> None:
        key, fan_out = wait["key"], wait.get("children")
        if fan_out:
            self._inputs[key] = self._inputs.get(key, [])[: fan_out["offset"]] + fan_out["inputs"]
            if len(self._inputs[key]) < fan_out["count"]:
                return
        self.waits[key] = wait
        if "question" in wait:
            self.questions[key] = wait["question"]["message"]
        limit = wait.get("after_seconds", math.inf)
        if "until" in wait:
            limit = max((datetime.fromisoformat(wait["until"]) - self._began).total_seconds() - self.now, 0)
        if rate := wait.get("throttle"):
            limit = max(self._rates.get(rate["name"], 0) - self.now, 0)
            self._rates[rate["name"]] = self.now + limit + rate["per_seconds"] * rate["cost"] / rate["limit"]
        outcome, seconds = self._given_outcome(wait) or (None, math.inf)
        if outcome is None or seconds > limit:
            outcome, seconds = {"timed_out": True}, limit
        if seconds < math.inf:
            self._due[key] = self.now + seconds, {"kind": "value", "value": outcome}
            if "question" in wait and not outcome.get("timed_out"):
                self._due[key][1]["answered_by"] = self._answered_by.get(key, _ANSWERER)

    def _given_outcome(self, wait: Any) -> tuple[dict[str, Any], float] | None:
        key = wait["key"]
        if "question" in wait and key in self._answers:
            return {"declined": True} if self._answers[key] is None else {"payload": copied(self._answers[key])}, 0
        if "child" in wait:
            return self._run_child(key, wait["child"]["handler"], wait["child"]["input"])
        if "children" not in wait:
            return None
        slots = [0.0] * wait["children"].get("concurrency", 100)
        for place, run_input in enumerate(inputs := self._inputs.pop(key)):
            if (child := self._run_child(key, wait["children"]["handler"], run_input)) is None:
                return None
            self.put(f"{key}\x1f{place}", "part", value=child[0], inside=key, place=place)
            slots[slots.index(min(slots))] += child[1]
        return {"count": len(inputs)}, max(slots)

    def end_waits(self) -> None:
        """Ends those that are over, in the order in which they opened."""
        for key, wait in list(self.waits.items()):
            names = wait.get("events") or [wait.get("event")]
            there = [event for event in self._events if event[1][0] in names][: None if wait.get("take_all") else 1]
            if there or wait.get("take_all"):
                self._events, self._taken[key] = [event for event in self._events if event not in there], there
                taken = [{"name": name, "payload": payload} for _, (name, payload) in there]
                value = {"payloads": [event["payload"] for event in taken]} if wait.get("take_all") else taken[0]
                self._due[key] = self.now, {"kind": "value", "value": value}
            if key in self._due and self._due[key][0] <= self.now:
                self.put(key, **self._due[key][1])
                self._drop(key)

    def _drop(self, key: str) -> None:
        self.waits.pop(key, None)
        self._due.pop(key, None)

    def park(self, after: int) -> None:
        if not any("failed_tries" in wait for wait in self.waits.values()):
            self.failures = 0
        if self.seq <= after:
            self.stuck = not self._due
            self.now = min((at for at, _ in self._due.values()), default=self.now)
            self.end_waits()

    def fail(self, error: models.RunError, retryable: bool, retry_after: float, strike: list[str], leased_at: int) -> None:
        named = [entry for entry in map(self.entries.get, strike) if entry and entry["kind"] in ("failure", "closed")]
        named = [entry for entry in named if not entry.get("settled")]
        first = min((entry["seq"] for entry in named if entry["kind"] == "failure"), default=math.inf)
        struck = [
            entry for entry in self.entries.values() if entry in named or (entry["kind"] == "closed" and entry["seq"] > first)
        ]
        if not any(entry["key"] == error.get("step") and entry["seq"] <= leased_at for entry in struck):
            self.failures += 1
        self.output.doubt_from(first)
        attempts = _UNDO_ATTEMPTS if self.error else self._retry.get("max_attempts") or 3
        if retryable and self.failures < attempts:
            for entry in struck:
                self.put(entry["key"], "retry")
            doubled = (self._retry.get("initial_seconds") or 1) * 2.0 ** min(self.failures - 1, 64)
            self.now += max(min(doubled, self._retry.get("max_seconds") or 60), retry_after)
            self.end_waits()
            return
        self.ended = self.error is not None or not self.undo_declared
        self.error, self.failures, self.waits, self._due = self.error or error, 0, {}, {}

    def time(self) -> str:
        return _json.instant(self._began + timedelta(seconds=self.now))


class MemoryLease(Lease):
    def __init__(self, run: MemoryRun, handler: str, run_input: object) -> None:
        head: models.JournalHead = {
            "seq": run.seq,
            "open_waits": list(run.waits),
            "undo_declared": run.undo_declared,
            "undoing": run.error is not None,
            "written": len(run.output.written),
            "streamed": list({chunk.step for chunk in run.output.chunks if chunk.step is not None}),
        }
        granted: models.Lease = {
            "lease_token": "",
            "run_id": run.id,
            "namespace": "default",
            "handler": handler,
            "handler_version": 1,
            "input": copied(run_input),
            "attempt": run.failures + 1,
            "lease_seconds": 30,
            "checkpoints": {},
            "large_checkpoints": [],
            "traceparent": "",
            "journal": head,
        }
        super().__init__(granted)
        self._run = run
        self.completed = False

    def append(self, records: list[models.JournalRecord], after: int) -> models.JournalPage:
        # The server too stores a call's output before the rest.
        for record in sorted(json.loads(_json.encode(records)), key=is_output, reverse=True):
            self._run.apply(record)
        self._run.end_waits()
        return self.read(after)

    def read(self, after: int) -> models.JournalPage:
        return {"entries": json.loads(_json.encode([entry for entry in self._run.entries.values() if entry["seq"] > after]))}

    def poll(self, after: int, stop: Cancellation) -> models.JournalPage:
        """No time passes while the run is leased, so no wait ends."""
        stop.wait()
        return {"entries": []}

    def park(self, after: int) -> None:
        self._run.park(after)

    def complete(self, result: Any, successor: models.Successor | None, pending: list[str], delivered: int) -> None:
        """The kit hands no events to a successor, so it need not know which are unread."""
        self._run.result, self._run.successor, self.completed = result, successor, True

    def fail(self, error: models.RunError, retryable: bool, retry_after: float, strike: list[str]) -> None:
        self._run.fail(error, retryable, retry_after, strike, self.head["seq"])

    def release(self) -> None:
        """The run is leased again at once."""

    def save_artifact(self, name: str, content: Content) -> models.Artifact:
        upload = Upload(content, "application/octet-stream", b"")
        data = b"".join(upload.chunks())
        digest = hashlib.sha256(data).hexdigest()
        return {
            "id": "art_" + digest[:24],
            "name": name,
            "size": len(data),
            "sha256": digest,
            "content_type": upload.content_type,
            "updated_at": self._run.time(),
        }

    def report(self, progress: models.Progress) -> None:
        """Nobody follows the run."""

    def heartbeat(self, last: bool = False) -> None:
        """The lease does not run out."""
