"""The scenarios that every SDK is held to, on the test kit."""

import json
import sys
from pathlib import Path

import pytest

from tenure import RunFailed, Worker, testing

FOLDER = Path(__file__).parents[2] / "testdata" / "journal"
SCENARIOS = [scenario for scenario in json.loads((FOLDER / "scenarios.json").read_text()) if "kit" in scenario]


@pytest.fixture(scope="module", params=["sync", "async"])
def handlers(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(FOLDER)
        patch.setattr(sys, "dont_write_bytecode", True)
        import scenarios
    return scenarios.declare(request.param, Worker())


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario["name"])
def test_scenario_on_the_kit(handlers, scenario, tmp_path):
    log, want = tmp_path / "log", scenario["want"]
    log.touch()

    def run():
        return testing.run(handlers[scenario["name"]], {"log": str(log)}, children=handlers, **scenario["kit"])

    if want.get("status") == "failed":
        with pytest.raises(RunFailed, match=want["error"]["message"]):
            run()
    else:
        assert run() == want["result"]
    effects = log.read_text().split()
    if "effects_in_any_order" in want:
        assert sorted(effects) == want["effects_in_any_order"].split()
    else:
        assert effects == want.get("effects", "").split()
