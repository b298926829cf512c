import asyncio
import contextlib
import os
import signal
import threading
import time
from datetime import timedelta

import pytest

from tenure import APIError, Client, Limit, PermanentError, Question, RunFailed, WaitTimeout, Worker

PATIENCE = 90


@pytest.fixture
def client(sync_client):
    return sync_client


@pytest.fixture
def start(client, worker, serve):
    """Serves the function, after any other handlers of the worker, and starts a run of it."""

    def start(function, run_input=None, **options):
        worker.handler(name="job", initial_backoff=0.01, **options)(function)
        serve(worker, "job")
        return client.start_run(handler="job", input=run_input)["id"]

    return start


def await_suspension(client, run_id, keys):
    for entry in client.follow_run_history(run_id):
        if entry["type"] == "suspended" and entry["keys"] == keys:
            return
    raise AssertionError(client.get_run(run_id))


def failure_of(client, run_id):
    with pytest.raises(RunFailed) as failure:
        client.wait_for_result(run_id)
    return failure.value


def test_finished_steps_are_not_repeated_by_a_retry_or_a_wait(client, start):
    done = []

    def job(ctx):
        nothing = ctx.step("nothing", done.append, "nothing")
        pair = ctx.step("pair", lambda: done.append("pair") or (1, 2**70))
        assert pair == [1, 2**70]
        if "failed" not in done:
            done.append("failed")
            raise ConnectionError
        ctx.sleep("nap", timedelta(milliseconds=10))
        ctx.progress(1, "all done")
        return [nothing, pair, ctx.run_id]

    run = client.wait_for_run(start(job))
    assert run["result"] == [None, [1, 2**70], run["id"]]
    assert run["progress"] == {"fraction": 1, "message": "all done"}
    assert done == ["nothing", "pair", "failed"]


@pytest.mark.parametrize("caught", [Exception, BaseException])
def test_handler_that_catches_everything_loses_no_wait(client, start, caught):
    paid = []

    def job(ctx):
        amount = "never told"
        with contextlib.suppress(caught):
            amount = ctx.wait_for_event("amount")
        with contextlib.suppress(caught):
            ctx.step("pay", paid.append, amount)
        return amount

    run_id = start(job)
    await_suspension(client, run_id, ["amount"])
    client.raise_execution_event(run_id, name="amount", payload=7)
    assert client.wait_for_result(run_id) == 7
    assert paid == [7]


def test_questions_are_answered_declined_or_timed_out(client, start):
    form = {"approved": bool, "note": str | None}

    def job(ctx):
        answers = ctx.ask_all(Question("a", "A?", form), Question("b", "B?", form), Question("c", "C?", form, timeout=0))
        with pytest.raises(WaitTimeout):
            ctx.wait_for_event("late", "never", timeout=0)
        return [answers, ctx.ask("b2", "Sure?", {"type": "object"})]

    run_id = start(job)
    first = client.wait_for_run(run_id, until="question")["waiting"][0]
    assert first["question"]["schema"] == {
        "type": "object",
        "properties": {"approved": {"type": "boolean"}, "note": {"type": "string"}},
        "required": ["approved"],
    }
    client.answer_question(run_id, question_id="a", action="accept", payload={"approved": True})
    client.answer_question(run_id, question_id="b", action="decline")
    client.wait_for_run(run_id, until="question")
    client.answer_question(run_id, question_id="b2", action="decline")
    assert client.wait_for_result(run_id) == [
        [
            {"payload": {"approved": True}, "declined": False, "timed_out": False},
            {"payload": None, "declined": True, "timed_out": False},
            {"payload": None, "declined": False, "timed_out": True},
        ],
        None,
    ]


def test_child_gives_its_result_or_its_failure(client, worker, start):
    @worker.handler
    def broken(ctx):
        raise PermanentError("no_stock", "none left")

    def job(ctx):
        with pytest.raises(RunFailed) as failure:
            ctx.child("second", "broken")
        return [ctx.child("first", "echo", {"n": 1}), failure.value.code, failure.value.message]

    assert client.wait_for_result(start(job)) == [{"n": 1}, "no_stock", "none left"]


def test_async_handler_gathers_steps_and_waits(client, start):
    done = []

    async def work(name):
        await asyncio.sleep(0.2)
        done.append(name)
        return name

    async def job(ctx, n: int):
        gathered = await asyncio.gather(ctx.step("slow", work, "slow"), ctx.child("kid", "echo", n), ctx.wait_for_event("go"))
        await ctx.sleep("nap", 0)
        return [*gathered, await ctx.step("plain", lambda: 3), await ctx.ask("ok", "OK?", {"ok": bool})]

    run_id = start(job, {"n": 1})
    await_suspension(client, run_id, ["go"])
    client.raise_execution_event(run_id, name="go", payload=2)
    client.wait_for_run(run_id, until="question")
    client.answer_question(run_id, question_id="ok", action="accept", payload={"ok": True})
    assert client.wait_for_result(run_id) == ["slow", 1, 2, 3, {"ok": True}]
    assert done == ["slow"]


def test_run_async_uses_the_callers_loop_and_stops_when_cancelled(client, worker):
    async def main():
        loop = asyncio.get_running_loop()

        @worker.handler
        async def job(ctx):
            return asyncio.get_running_loop() is loop

        client.register_handler("job")
        serving = asyncio.create_task(worker.run_async())
        assert await asyncio.to_thread(client.wait_for_result, client.start_run(handler="job")["id"]) is True
        serving.cancel()
        with pytest.raises(asyncio.CancelledError):
            await serving

    asyncio.run(main())


def test_exception_uses_the_attempts_and_its_text_arrives(client, start):
    def job(ctx):
        raise ValueError(f"attempt {ctx.attempt} \0 \ud800" + "x" * (9 << 20))

    failure = failure_of(client, start(job, max_attempts=2))
    assert failure.code == "handler_error"
    assert failure.message.startswith("ValueError: attempt 2")


def wrong_result(ctx) -> int:
    return "text"


@pytest.mark.parametrize(
    ("job", "code", "text"),
    [
        (lambda ctx: [ctx.step("same", int) for _ in range(2)], "duplicate_key", "'same' is used twice"),
        (lambda ctx: ctx.step("", int), "invalid_key", "1 to 512 bytes"),
        (lambda ctx: ctx.step("thing", object), "invalid_checkpoint", "step 'thing' cannot be JSON"),
        (lambda ctx: ctx.step("huge", lambda: "x" * (5 << 20)), "invalid_checkpoint", "the limit is"),
        (lambda ctx: ctx.ask("deep", "?", {"list": list[int]}), "invalid_wait", "flat form"),
        (lambda ctx: ctx.write(object()), "invalid_chunk", "cannot be JSON"),
        (lambda ctx: [ctx.write("x" * 300_000), ctx.continue_as()], "invalid_chunk", "the limit is"),
        (lambda ctx: ctx.usage(usd=float("nan")), "invalid_usage", "must be a finite number"),
        (lambda ctx: ctx.usage(usd=1e20), "invalid_usage", "was refused"),
        (lambda ctx: ctx.step("inner", ctx.continue_as), "invalid_continuation", "outside any step"),
        (lambda ctx: float("inf"), "invalid_result", "cannot be JSON"),
        (wrong_result, "invalid_result", "was refused"),
    ],
)
def test_mistake_in_a_handler_fails_its_run_at_once(client, start, job, code, text):
    run_id = start(job)
    failure = failure_of(client, run_id)
    assert (failure.code, client.get_run(run_id)["attempt"]) == (code, 1)
    assert text in failure.message


def test_successor_whose_input_does_not_fit_fails_the_run(client, start):
    def job(ctx, turns: int):
        ctx.continue_as({"turns": "many"})

    failure = failure_of(client, start(job, {"turns": 1}))
    assert (failure.code, "turns" in failure.message) == ("invalid_continuation", True)


def test_event_that_the_last_pass_did_not_reach_goes_to_a_successor(connect, key, sync_client, worker, serve):
    client, closing = connect(api_key=key), set()

    @worker.handler
    def chat(ctx):
        return "closed" if ctx.run_id in closing else ctx.wait_for_event("message")

    serve(worker, "chat")
    run_id = client.start_run(handler="chat", key="ada")["id"]
    next(entry for entry in sync_client.follow_run_history(run_id) if entry["type"] == "suspended")
    closing.add(run_id)
    client.start_run(handler="chat", key="ada", event={"name": "message", "payload": "Hello"})
    assert client.wait_for_result(run_id) == "Hello"
    assert client.get_run(run_id)["result"] == "closed"


def test_conversation_is_joined_and_its_stream_followed_with_a_token(connect, key, worker, serve, faulty):
    @worker.handler(initial_backoff=0.01)
    def chat(ctx):
        def reply(said):
            ctx.write(said)
            return 1 / (ctx.attempt - 1)

        ctx.step("reply", reply, ctx.wait_for_event("first", "message"))
        ctx.write({"then": ctx.wait_for_event("second", "message")}, stream="data")

    serve(worker, "chat")
    client = connect(api_key=key)
    first, second = (client.start_run(handler="chat", key="ada", event={"name": "message", "payload": said}) for said in "ab")
    assert (second["id"], second["joined"]) == (first["id"], True)
    page = connect(api_key=client.create_run_token(first["id"], can=["follow"])["secret"])
    followed = list(faulty(page, "cut")[0].follow_stream(first["id"]))
    assert followed == page.read_stream_all(first["id"])
    assert followed == [
        {"id": "1", "event": "chunk", "stream": "text", "step": "reply", "data": "a"},
        {"id": "2", "event": "reset", "step": "reply"},
        {"id": "3", "event": "chunk", "stream": "text", "step": "reply", "data": "a"},
        {"id": "4", "event": "chunk", "stream": "data", "step": None, "data": {"then": "b"}},
    ]
    assert list(page.follow_stream(first["id"], last_event_id="3")) == followed[3:]


def test_chunks_share_calls_and_hold_up_no_timer(client, start, monkeypatch):
    calls, append = [], Client.append_journal

    def counted(self, *, records, **fields):
        if all(record["kind"] == "chunk" for record in records):
            calls.append(time.monotonic())
        return append(self, records=records, **fields)

    async def job(ctx):
        async def talk():
            while not nap.done():
                ctx.write("word")
                await asyncio.sleep(0.002)

        nap = asyncio.ensure_future(ctx.sleep("nap", 0.5))
        await ctx.step("talk", talk)

    monkeypatch.setattr(Client, "append_journal", counted)
    client.wait_for_result(start(job))
    assert 0 < len(calls) <= (calls[-1] - calls[0]) / 0.1 + 3


def test_large_checkpoint_is_read_back(client, start):
    def job(ctx):
        parts = [ctx.step(f"part-{i}", lambda i=i: str(i) * (3 << 20)) for i in range(2)]
        ctx.sleep("nap", 0)
        return [[part[0], len(part)] for part in parts]

    assert client.wait_for_result(start(job)) == [["0", 3 << 20], ["1", 3 << 20]]


def test_heartbeats_keep_a_step_that_outlasts_the_lease(client, start):
    def job(ctx):
        return [ctx.step("long", ctx.cancellation.wait, 4), ctx.attempt]

    assert client.wait_for_result(start(job, lease_seconds=3)) == [False, 1]


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_cancel_reaches_a_running_handler(client, start, kind):
    began, told = threading.Event(), threading.Event()

    def blocking(ctx):
        began.set()
        if ctx.cancellation.wait(PATIENCE):
            told.set()
        ctx.step("after", pytest.fail)

    async def awaiting(ctx):
        began.set()
        try:
            await asyncio.sleep(PATIENCE)
        except asyncio.CancelledError:
            told.set()
            raise

    run_id = start(blocking if kind == "sync" else awaiting, lease_seconds=3)
    assert began.wait(PATIENCE)
    client.cancel_run(run_id)
    assert told.wait(PATIENCE)
    assert failure_of(client, run_id).status == "cancelled"


def test_no_more_runs_are_worked_on_than_the_concurrency(client, start):
    inside, leave = threading.Semaphore(0), threading.Event()

    def job(ctx):
        inside.release()
        return leave.wait(PATIENCE)

    runs = [start(job), *(client.start_run(handler="job")["id"] for _ in range(2))]
    assert inside.acquire(timeout=PATIENCE)
    assert inside.acquire(timeout=PATIENCE)
    assert not inside.acquire(timeout=0.5)
    leave.set()
    assert [client.wait_for_result(run_id) for run_id in runs] == [True] * 3


def test_step_that_outlasts_the_drain_is_given_back(client, key, serve):
    began = threading.Event()
    worker = Worker(api_key=key, drain_timeout=0)
    worker.handler(name="job")(lambda ctx: ctx.step("stuck", lambda: began.set() or threading.Event().wait()))
    thread = serve(worker, "job")
    run_id = client.start_run(handler="job")["id"]
    assert began.wait(PATIENCE)
    worker.stop()
    thread.join()
    assert client.list_run_history_all(run_id)[-1]["type"] == "released"


def test_signal_stops_the_worker_and_reaches_the_programs_own_handler(client, worker):
    heard = []
    before = signal.signal(signal.SIGTERM, lambda number, frame: heard.append(number))
    worker.handler(name="job")(lambda ctx: os.kill(os.getpid(), signal.SIGTERM))
    client.register_handler("job")
    client.start_run(handler="job")
    worker.run()
    signal.signal(signal.SIGTERM, before)
    assert heard == [signal.SIGTERM]


def test_worker_outlasts_a_server_that_is_half_upgraded(client, key, serve, caplog):
    detail = "an older server is connected"
    refusals = [APIError({"status": 503, "detail": detail, "code": "unavailable", "request_id": "", "retryable": True})]

    class Upgrading(Client):
        def poll_leases(self, **fields):
            if refusals:
                raise refusals.pop()
            return super().poll_leases(**fields)

    with Upgrading(api_key=key) as upgrading:
        worker = Worker(client=upgrading, concurrency=2)
        worker.handler(name="job")(lambda ctx: "done")
        thread = serve(worker, "job")
        assert client.wait_for_result(client.start_run(handler="job")["id"]) == "done"
        worker.stop()
        thread.join()
    assert detail in caplog.text


def test_refused_handler_stops_the_worker(client, worker):
    client.register_handler("job", input_schema={"type": "string"})
    worker.handler(name="job")(lambda ctx, n: n)
    with pytest.raises(APIError, match="raise its version"):
        worker.run()


def test_limit_or_trigger_that_is_miswritten_is_refused_where_it_is_declared(worker):
    with pytest.raises(ValueError, match="one of running and active"):
        Limit(running=1, active=1)
    with pytest.raises(TypeError, match="must be a list of Trigger"):
        worker.handler(on=["run.failed"])(lambda ctx: None)
