"""A worker for scenarios.json: `scenarios.py sync` or `scenarios.py async`."""

import datetime
import sys
import time
from collections.abc import Callable
from typing import Any

import scenarios_async
import scenarios_sync
from scenarios_common import HANDLERS

from tenure import Worker

MODULES = {"sync": scenarios_sync, "async": scenarios_async}


def declare(style: str, worker: Worker) -> dict[str, Callable[..., Any]]:
    """Gives the handlers by name."""
    declared = [(function, options) for function, options in HANDLERS if function.__module__ == MODULES[style].__name__]
    return {function.__name__: worker.handler(**options)(function) for function, options in declared}


def put_the_clock_back() -> None:
    """By a day, so that a time which the SDK worked out itself would show."""
    real = time.time
    time.time = lambda: real() - 86400

    class Behind(datetime.datetime):
        @classmethod
        def now(cls, tz: datetime.tzinfo | None = None) -> "Behind":
            return cls.fromtimestamp(time.time(), tz)

    for name, module in sys.modules.items():
        if name.startswith("tenure") and vars(module).get("datetime") is datetime.datetime:
            vars(module)["datetime"] = Behind


if __name__ == "__main__":
    put_the_clock_back()
    served = Worker(concurrency=64)
    declare(sys.argv[1], served)
    served.run()
