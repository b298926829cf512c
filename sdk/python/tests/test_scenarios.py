"""The scenarios that every SDK is held to, on the test kit."""

import json
import sys
from pathlib import Path

import pytest

from tenure import Worker, testing

FOLDER = Path(__file__).parents[2] / "testdata" / "journal"
SCENARIOS = [scenario for scenario in json.loads((FOLDER / "scenarios.json").read_text()) if "kit" in scenario]


@pytest.fixture(scope="module", params=["sync", "async"])
def handlers(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(FOLDER)
        patch.setattr(sys, "dont_write_bytecode", True)
        import scenarios
    return scenarios.declare(request.param, Worker())


def standing(stream):
    """The chunks that no later reset names."""
    chunks = [(i, event) for i, event in enumerate(stream) if not event.startswith("reset ")]
    return [chunk for i, chunk in chunks if f"reset {chunk.split()[1]}" not in stream[i:]]


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario["name"])
def test_scenario_on_the_kit(handlers, scenario, tmp_path):
    log, want = tmp_path / "log", scenario["want"]
    log.touch()

    ended = testing.outcome(handlers[scenario["name"]], {"log": str(log)}, children=handlers, **scenario["kit"])
    if want.get("status") == "failed":
        assert want["error"]["message"] in str(ended.error)
    else:
        assert ended.result == want["result"]
    chunks = [f"{chunk.stream} {chunk.step or '-'} {json.dumps(chunk.data, separators=(',', ':'))}" for chunk in ended.chunks]
    assert chunks == standing(want.get("stream", []))
    assert ended.usage == want.get("usage", {})
    effects = log.read_text().split()
    if "effects_in_any_order" in want:
        assert sorted(effects) == want["effects_in_any_order"].split()
    elif "effects" in want:
        assert effects == want["effects"].split()
