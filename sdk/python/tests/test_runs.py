from datetime import datetime, timedelta

import pytest

from tenure import APIError, RunFailed, WaitTimeout


def later(client, **fields):
    return client.start_run(handler="echo", start_at=datetime.now() + timedelta(hours=1), **fields)["id"]


def test_payload_comes_back_as_it_was_sent(client):
    payload = {"big": 2**70 + 1, "whole": 10.0, "text": "\0 🙂", "nothing": None, "list": [True, -1]}
    run = client.start_run(handler="echo", input=payload)
    assert repr(client.wait_for_result(run["id"])) == repr(payload)


def test_question_is_waited_for_and_answered(client):
    run_id = client.start_run(handler="approval", input={"message": "Go on?"})["id"]
    [wait] = client.wait_for_run(run_id, until="question")["waiting"]
    assert [question["message"] for question in client.list_questions_all(run_id=run_id)] == ["Go on?"]
    client.answer_question(run_id, question_id=wait["key"], action="accept", payload={"approved": True})
    assert client.wait_for_result(run_id) == {"approved": True}
    assert client.list_run_checkpoints(run_id, key=wait["key"])["items"][0]["value"] == {"payload": {"approved": True}}
    assert [step["kind"] for step in client.list_run_steps_all(run_id)] == ["attempt", "question", "attempt"]
    again = client.retry_run(run_id, from_step=wait["key"])
    assert client.wait_for_run(again["id"], until="question")["waiting"] == [wait]


def test_waiting_ends_at_its_timeout_or_with_the_failure(client):
    run_id = later(client)
    with pytest.raises(WaitTimeout, match="still queued"):
        client.wait_for_result(run_id, timeout=0.1)
    client.cancel_run(run_id)
    with pytest.raises(RunFailed) as failure:
        client.wait_for_result(run_id)
    assert (failure.value.run_id, failure.value.status) == (run_id, "cancelled")


def test_pages_are_walked_and_bounded(client):
    newest_first = [later(client, tags=["a&b=c d"]) for _ in range(5)][::-1]
    later(client)
    assert [run["id"] for run in client.list_runs_iter(tag="a&b=c d", limit=2)] == newest_first
    assert [run["id"] for run in client.list_runs_all(tag="a&b=c d", limit=2, max_items=3)] == newest_first[:3]
    assert client.list_runs_all(max_items=0) == []


def test_history_is_followed_across_broken_streams(client, faulty):
    run_id = client.start_run(handler="countdown", input={"steps": 4, "step_ms": 20})["id"]
    broken, tries = faulty(client, "cut cut", max_retries=1)
    followed = list(broken.follow_run_history(run_id))
    assert followed == client.list_run_history_all(run_id)
    assert ["last-event-id" in headers for headers in tries()] == [False, True, True]
    assert list(client.follow_run_history(run_id, last_event_id="3")) == followed[3:]


def test_start_and_event_happen_once_when_the_first_answer_is_lost(client, faulty):
    lossy, tries = faulty(client, "drop")
    run = lossy.start_run(handler="approval", input={"message": "Once?"})
    assert run["admission"]["replayed"]
    assert [listed["id"] for listed in client.list_runs_all()] == [run["id"]]
    assert len(tries()) == 2

    lossy, tries = faulty(client, "drop")
    lossy.raise_execution_event(run["id"], name="ping", payload=1)
    assert [entry["type"] for entry in client.list_run_history_all(run["id"])].count("event") == 1
    assert len(tries()) == 2


def test_callers_idempotency_key_is_used(client):
    first = client.start_run(handler="echo", input=1, idempotency_key="clé")
    assert client.start_run(handler="echo", input=1, idempotency_key="clé")["id"] == first["id"]
    with pytest.raises(APIError, match="idempotency_conflict"):
        client.start_run(handler="echo", input=2, idempotency_key="clé")


def test_clients_namespace_is_the_default(client):
    staging = client.with_options(namespace="staging")
    assert staging.get_run(later(staging))["namespace"] == "staging"
    assert staging.get_run(later(staging, namespace="other"))["namespace"] == "other"


def test_schedule_is_put_read_triggered_and_deleted(client):
    client.put_schedule("nightly", handler="echo", input={"n": 1}, cron="0 2 * * *", timezone="Europe/Paris", paused=True)
    assert client.get_schedule("nightly")["timezone"] == "Europe/Paris"
    assert [schedule["name"] for schedule in client.list_schedules_iter()] == ["nightly"]
    assert client.wait_for_result(client.trigger_schedule("nightly")["id"]) == {"n": 1}
    assert client.delete_schedule("nightly")["deleted"] == 1
