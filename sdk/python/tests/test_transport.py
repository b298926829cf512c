import asyncio
import logging
import os
import pickle
import threading
import time
import traceback

import pytest

from tenure import APIError, Cancellation, Cancelled, Client, RequestTimeout, TransportError
from tenure.aio import AsyncClient


def test_refusal_carries_the_problem_and_is_not_retried(client, faulty):
    plain, tries = faulty(client, "")
    with pytest.raises(APIError) as refusal:
        plain.start_run(handler="countdown", input={"steps": "many"})
    error = pickle.loads(pickle.dumps(refusal.value))
    [headers] = tries()
    assert (error.status, error.code, error.retryable, error.retry_after) == (400, "invalid_request", False, None)
    assert error.problem["errors"][0]["location"] == "input.steps"
    assert error.request_id == headers["x-request-id"]


def test_read_is_retried_no_sooner_than_retry_after(client, faulty):
    busy, tries = faulty(client, "busy")
    began = time.monotonic()
    assert busy.whoami()["subject"] == "admin"
    assert time.monotonic() - began >= 1
    assert len(tries()) == 2


def test_idempotent_write_is_retried_when_its_answer_breaks_off(client, faulty):
    broken, tries = faulty(client, "cut")
    assert broken.register_handler("twice", description="long " * 100)["name"] == "twice"
    assert ["idempotency-key" in headers for headers in tries()] == [False, False]


def test_unsafe_operation_is_never_retried(client, faulty):
    busy, tries = faulty(client, "busy")
    with pytest.raises(APIError) as refusal:
        busy.acquire_lease(handler="any")
    assert (refusal.value.status, refusal.value.code, refusal.value.retry_after) == (503, "unexpected_response", 1)
    assert len(tries()) == 1


def test_retries_are_bounded_and_share_one_key(client, faulty):
    lossy, tries = faulty(client, "drop drop drop", max_retries=1)
    with pytest.raises(TransportError) as failure:
        lossy.start_run(handler="echo")
    first, second = tries()
    assert first["idempotency-key"] == second["idempotency-key"]
    assert failure.value.request_id == first["x-request-id"]


def test_silence_ends_at_the_timeout(client, faulty):
    silent, _ = faulty(client, "stall", timeout=0.1, max_retries=0)
    with pytest.raises(RequestTimeout):
        silent.whoami()


def test_call_is_cancelled_in_mid_request(sync_client, faulty):
    cancellation = Cancellation()
    silent, tries = faulty(sync_client, "stall", cancellation=cancellation, timeout=3600)

    def cancel_once_sent():
        while not tries():
            time.sleep(0.01)
        cancellation.cancel()

    threading.Thread(target=cancel_once_sent).start()
    for _ in range(2):
        with pytest.raises(Cancelled):
            silent.whoami()
    assert len(tries()) == 1
    assert sync_client.whoami()["subject"] == "admin"


def test_async_call_is_cancelled_with_its_task(key, faulty):
    async def main():
        async with AsyncClient(api_key=key) as client:
            silent, _ = faulty(client, "stall", timeout=3600)
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(silent.whoami(), 0.1)
            assert (await client.whoami())["subject"] == "admin"

    asyncio.run(main())


def test_headers_of_the_client_and_of_the_call_are_sent(connect, key, faulty):
    traced, tries = faulty(connect(api_key=lambda: key, headers={"X-Team": "a"}), "")
    assert traced.with_options(headers={"X-Call": "b"}).whoami()["subject"] == "admin"
    assert [(headers["x-team"], headers["x-call"]) for headers in tries()] == [("a", "b")]


def test_credential_shows_nowhere(connect, key, faulty, caplog):
    caplog.set_level(logging.DEBUG)
    client = connect(api_key=key, max_retries=0)
    shown = [repr(client), repr(client._transport)]
    for broken in faulty(client, "drop")[0], connect(api_key=key + "x"), connect(api_key=key + "\nx"):
        with pytest.raises((APIError, TransportError, ValueError)) as failure:
            broken.whoami()
        shown += [repr(failure.value), *traceback.format_exception(failure.value)]
    assert key not in "".join(shown) + caplog.text


@pytest.mark.parametrize("payload", [float("nan"), {1, 2}, b"bytes"])
def test_what_json_cannot_hold_is_not_sent(sync_client, faulty, payload):
    plain, tries = faulty(sync_client, "")
    with pytest.raises((TypeError, ValueError)):
        plain.start_run(handler="echo", input=payload)
    assert tries() == []


def test_path_argument_cannot_name_another_route(client):
    with pytest.raises(ValueError, match="run_id cannot be"):
        client.get_run("..")
    with pytest.raises(APIError, match="404"):
        client.get_run("x?limit=1")


def test_body_past_the_limit_gets_its_refusal(client):
    with pytest.raises(APIError, match="413 too_large"):
        client.start_run(handler="echo", input="x" * (9 << 20))


def test_settings_come_from_the_file_of_tenure_dev(key, tmp_path, monkeypatch):
    url = os.environ["TENURE_URL"]
    monkeypatch.delenv("TENURE_URL")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="set TENURE_URL"):
        Client()

    (tmp_path / ".tenure").mkdir()
    (tmp_path / ".tenure/env").write_text(f"export TENURE_URL={url}\nexport TENURE_API_KEY='{key}'\n")
    assert Client().whoami()["subject"] == "admin"

    (tmp_path / ".tenure/env").write_text(f"export TENURE_URL={url}/elsewhere\nexport TENURE_API_KEY={key}\n")
    with pytest.raises(APIError, match="send a credential"):
        Client(url).whoami()
