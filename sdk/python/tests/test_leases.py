import pytest

from tenure import APIError


def test_handler_is_registered_read_and_deleted(client):
    client.register_handler("manual", version=2, description="By hand.")
    assert client.get_handler("manual")["version"] == 2
    assert "manual" in [handler["name"] for handler in client.list_handlers()["items"]]
    assert client.delete_handler("manual", version=2)["versions"] == [2]


def test_run_is_worked_on_with_bare_leases(client):
    def lease():
        return client.acquire_lease(handler="manual", wait_seconds=60)["lease_token"]

    client.register_handler("manual", retry={"initial_seconds": 0.01})
    assert client.acquire_lease(handler="manual") is None
    run_id = client.start_run(handler="manual")["id"]

    token = lease()
    assert client.heartbeat_lease(lease_token=token, progress={"fraction": 0.5}) == {"cancel_requested": False}
    client.save_checkpoint(lease_token=token, key="one", value=[1])
    assert client.read_checkpoint(lease_token=token, key="one")["value"] == [1]
    assert client.release_lease(lease_token=token) == {"status": "queued"}
    with pytest.raises(APIError, match="lease_lost"):
        client.heartbeat_lease(lease_token=token)

    assert client.fail_lease(lease_token=lease(), error={"message": "not yet"}) == {"status": "queued"}
    assert client.suspend_lease(lease_token=lease(), waits=[{"key": "go", "event": "go"}]) == {"status": "waiting"}
    client.raise_execution_event(run_id, name="go")
    client.complete_lease(lease_token=lease(), result="done")
    assert client.wait_for_result(run_id) == "done"


def test_run_is_worked_on_with_the_bare_journal(client):
    def lease():
        return client.acquire_lease(handler="manual", wait_seconds=60, journal=True)["lease_token"]

    client.register_handler("manual")
    run_id = client.start_run(handler="manual")["id"]

    token = lease()
    records = [{"kind": "step", "key": "one", "value": [1]}, {"kind": "wait", "wait": {"key": "go", "event": "go"}}]
    [step] = client.append_journal(lease_token=token, records=records)["entries"]
    assert client.park_lease(lease_token=token, after=step["seq"]) == {"status": "waiting"}
    client.raise_execution_event(run_id, name="go", payload=2)
    assert [entry["value"] for entry in client.read_journal(lease_token=lease())["entries"]] == [[1], {"payload": 2}]


def test_poll_names_several_handlers(client):
    client.register_handler("manual")
    run = client.start_run(handler="manual", priority=1)
    assert run["priority"] == 1
    known, unknown = ({"handler": name, "handler_version": 1, "slots": 2} for name in ("manual", "missing"))
    polled = client.poll_leases(handlers=[known, unknown], wait_seconds=60)
    assert ([lease["run_id"] for lease in polled["leases"]], polled["unknown"]) == ([run["id"]], [unknown])
