"""Stopping a blocking call from another thread."""

from __future__ import annotations

import threading
from collections.abc import Callable


class Cancellation:
    """A signal that is given once. Calls made with it raise Cancelled, even in mid-request."""

    def __init__(self) -> None:
        self._event = threading.Event()
        self._lock = threading.Lock()
        self._callbacks: dict[object, Callable[[], object]] = {}

    @property
    def cancelled(self) -> bool:
        return self._event.is_set()

    def cancel(self) -> None:
        with self._lock:
            self._event.set()
            callbacks, self._callbacks = self._callbacks, {}
        for callback in callbacks.values():
            callback()

    def wait(self, seconds: float | None = None) -> bool:
        """Sleeps until it is cancelled or the time is up, and tells whether it is cancelled."""
        return self._event.wait(seconds)

    def on_cancel(self, callback: Callable[[], object]) -> Callable[[], object]:
        """Calls back when it is cancelled, at once if it has been. The function returned undoes this."""
        key = object()

        def forget() -> None:
            with self._lock:
                self._callbacks.pop(key, None)

        with self._lock:
            if not self.cancelled:
                self._callbacks[key] = callback
                return forget
        callback()
        return forget
