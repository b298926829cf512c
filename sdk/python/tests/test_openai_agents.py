"""The adapter with the real framework, on the test kit. sdk/agents_test.go runs it against a server."""

import asyncio
import importlib
import json
import threading
from datetime import date
from pathlib import Path

import httpx
import pytest
from agents import (
    Agent,
    AgentHooks,
    LocalShellTool,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunConfig,
    RunContextWrapper,
    Runner,
    function_tool,
    set_tracing_disabled,
)
from agents.mcp import MCPServer
from mcp import types
from openai import AsyncOpenAI
from pydantic import BaseModel

from tenure import PermanentError, Retry, RunFailed, testing
from tenure.openai_agents import Price, ScriptedModel, durable

set_tracing_disabled(True)

YES, NO = {"approved": True}, {"approved": False}
REJECTED = "Tool execution was not approved."


def handler_of(agent, entry="run", **options):
    async def run(ctx):
        return (await Runner.run(durable(ctx, agent, **options), "Hello", context=ctx)).final_output

    async def run_streamed(ctx):
        result = Runner.run_streamed(durable(ctx, agent, **options), "Hello", context=ctx)
        events = [event.data async for event in result.stream_events() if event.type == "raw_response_event"]
        if result.final_output is None:
            swallowed.append(ctx.run_id)
        return "".join(event.delta for event in events if event.type == "response.output_text.delta")

    def run_sync(ctx):
        asyncio.set_event_loop(loop := asyncio.new_event_loop())  # The framework would leave its own open.
        try:
            return Runner.run_sync(durable(ctx, agent, **options), "Hello", context=ctx).final_output
        finally:
            loop.close()

    def own_loop(ctx):
        return asyncio.run(run(ctx))

    return {handler.__name__: handler for handler in (run, run_streamed, run_sync, own_loop)}[entry]


every_entry = pytest.mark.parametrize("entry", ["run", "run_streamed", "run_sync", "own_loop"])
# The runs in which stream_events ended as if the agent had finished, though the pass was interrupted.
swallowed = []


def tool_giving(value, name="pay", **options):
    return function_tool(lambda: value, name_override=name, **options)


def told(model):
    """The tools' results, as the model's last call had them."""
    return [item["output"] for item in model.inputs[-1] if item.get("type") == "function_call_output"]


def endpoint(*responses, kind=OpenAIChatCompletionsModel):
    """A model behind OpenAI's client, and the requests that it gets."""
    requests = []

    def respond(request):
        requests.append(json.loads(request.content))
        return responses[len(requests) - 1]

    http = httpx.AsyncClient(transport=httpx.MockTransport(respond))
    return kind("small", AsyncOpenAI(base_url="http://127.0.0.1", api_key="none", http_client=http)), requests


def events(*each, cut=False):
    async def body():
        for event in each:
            yield f"data: {json.dumps(event)}\n\n".encode()
        if cut:
            raise httpx.ReadError("the connection broke")

    return httpx.Response(200, content=body())


def delta(**fields):
    return {"id": "1", "choices": [{"index": 0, "delta": fields}]}


@every_entry
def test_tools_run_once_and_only_if_approved(entry, caplog):
    calls = []

    def look_up(order: str):
        calls.append(f"look_up {order}")
        raise LookupError(f"no order {order}")

    async def refund(run: RunContextWrapper, order: str):
        calls.append(f"refund {order}")
        run.context.usage(refunds=1)
        return await asyncio.sleep(0, "refunded")

    model = ScriptedModel([("look_up", {"order": "Z"}), *(("refund", {"order": order}) for order in "ABCD")], "Done.")
    agent = Agent("shop", model=model, tools=[function_tool(look_up), function_tool(refund, needs_approval=True)])
    answers = {f"shop/1/refund-{n}/approval": answer for n, answer in enumerate([NO, YES, None], 1)}
    ended = testing.outcome(handler_of(agent, entry, approval_timeout=60), answers=answers)

    assert (ended.result, ended.text(), ended.usage) == ("Done.", "Done.", {"refunds": 1})
    assert sorted(calls) == ["look_up Z", "refund B"]
    assert "no order Z" in told(model)[0]
    assert told(model)[1:] == [REJECTED, "refunded", REJECTED, REJECTED]
    assert ended.questions["shop/1/refund-4/approval"] == 'Allow refund with {"order": "D"}?'
    assert not swallowed
    assert [record.message for record in caplog.records if record.name == "asyncio"] == []


@every_entry
def test_approvals_of_one_answer_are_open_together(entry, worker, serve, sync_client):
    tool = tool_giving("paid", needs_approval=True)
    agent = Agent("shop", model=ScriptedModel([("pay", {}), ("pay", {})]), tools=[tool])
    worker.handler(name="job")(handler_of(agent, entry, others_only=True))
    serve(worker, "job")
    run_id = sync_client.start_run(handler="job")["id"]
    next(item for item in sync_client.follow_run_history(run_id) if item["type"] == "suspended")
    assert [(wait["key"], wait["question"]["others_only"]) for wait in sync_client.get_run(run_id)["waiting"]] == [
        ("shop/1/pay-1/approval", True),
        ("shop/1/pay-2/approval", True),
    ]


@every_entry
def test_server_keeps_odd_texts_and_a_tools_failure(entry, worker, serve, sync_client):
    calls = []

    def pay():
        calls.append("pay")
        raise ConnectionError("the shop is down")

    model = ScriptedModel([("nul", {}), ("half", {})], [("pay", {})])
    tools = [tool_giving("a\0", "nul"), tool_giving("b\ud83d", "half"), function_tool(pay, failure_error_function=None)]
    agent = Agent("shop", model=model, tools=tools)
    worker.handler(name="job")(handler_of(agent, entry))
    serve(worker, "job")
    with pytest.raises(RunFailed, match="the shop is down"):
        sync_client.wait_for_result(sync_client.start_run(handler="job")["id"])
    assert (told(model), calls) == (["a\0", "b\ufffd"], ["pay"])


def test_example_hands_a_long_conversation_to_a_successor(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "examples" / "python")
    example = importlib.import_module("support")
    example.agent.model = model = ScriptedModel(*(f"Answer {n}." for n in range(21)))

    first = testing.outcome(example.support, events={"message": [f"Question {n}?" for n in range(20)]})
    second = testing.outcome(example.support, first.next_input, events={"message": ["And then?"]})
    assert (first.continued, second.continued, second.result) == (True, False, "Answer 20.")
    assert [item["role"] for item in model.inputs[-1]] == ["user", "assistant"] * 20 + ["user"]


def test_rule_for_approval_is_asked_once():
    verdicts = [False, True]

    async def rule(context, arguments, call_id):
        return verdicts.pop(0)

    model = ScriptedModel([("pay", {})], [("pay", {})], "Done.")
    agent = Agent("shop", model=model, tools=[tool_giving("paid", needs_approval=rule)])
    testing.run(handler_of(agent), answers={"shop/2/pay-1/approval": NO})
    assert told(model) == ["paid", REJECTED]


def test_tool_is_tried_again_only_as_the_user_says():
    calls = []

    def tool(name, failures, **options):
        async def call():
            calls.append(name)
            if calls.count(name) <= failures:
                raise ConnectionError(f"call {calls.count(name)}")
            return await asyncio.sleep(options.get("timeout", 0) * 1e6, "ok")

        return function_tool(call, name_override=name, **options)

    tools = [tool("once", 9), tool("mended", 1), tool("broken", 9, failure_error_function=lambda _, error: f"sorry: {error}")]
    tools += [tool("slow", 0, timeout=0.01), tool("hung", 0, timeout=0.01)]
    model = ScriptedModel([(each.name, {}) for each in tools], "Done.")
    retries = {"mended": Retry(3), "broken": Retry(2), "hung": Retry(2)}
    run = handler_of(Agent("shop", model=model, tools=tools), tool_retry=retries)

    async def job(ctx):
        await run(ctx)
        raise ValueError("each attempt fails")

    assert testing.outcome(job).error.message == "ValueError: each attempt fails"
    assert sorted(calls) == ["broken", "broken", "hung", "hung", "mended", "mended", "once", "slow"]
    assert told(model)[1:] == [
        "ok",
        "sorry: call 2",
        *(f"Tool '{name}' timed out after 0.01 seconds." for name in ("slow", "hung")),
    ]


@every_entry
def test_tool_that_fails_the_agent_is_not_called_again_and_lets_the_others_finish(entry):
    calls, paying = [], threading.Event()

    def look_up():
        paying.wait()
        calls.append("look_up")
        raise ConnectionError("the shop is down")

    async def pay():
        calls.append("pay")
        paying.set()
        await asyncio.sleep(0.5)
        calls.append("paid")

    tools = [function_tool(look_up, failure_error_function=None), function_tool(pay)]
    agent = Agent("shop", model=ScriptedModel([("pay", {}), ("look_up", {})]), tools=tools)
    assert "the shop is down" in testing.outcome(handler_of(agent, entry)).error.message
    assert sorted(calls) == ["look_up", "paid", "pay"]


def test_permanent_error_of_a_tool_ends_the_run():
    def pay():
        raise PermanentError("closed", "the shop is closed")

    agent = Agent("shop", model=ScriptedModel([("pay", {})]), tools=[function_tool(pay, failure_error_function=None)])
    assert testing.outcome(handler_of(agent)).error.code == "closed"


def test_results_of_tools_survive_replay():
    class Opaque:
        def __str__(self):
            return "opaque"

    class Hooks(AgentHooks):
        async def on_tool_end(self, context, agent, tool, result):
            seen[tool.name] = result

    seen, results = {}, {"rich": {1: (date(2030, 1, 2), b"\xff\0")}, "opaque": Opaque()}
    model = ScriptedModel([(name, {}) for name in results], "Done.")
    tools = [tool_giving(value, name) for name, value in results.items()]
    testing.run(handler_of(Agent("shop", model=model, tools=tools, hooks=Hooks())))
    assert told(model) == [str(value) for value in results.values()]
    assert seen == {**results, "opaque": "opaque"}


def test_model_is_tried_again_after_the_pause_that_it_asks_for():
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110, "prompt_tokens_details": {"cached_tokens": 40}}
    model, requests = endpoint(
        httpx.Response(429, headers={"retry-after": "86400"}),
        events(delta(content="Wrong "), cut=True),
        events(delta(content="Hello "), delta(content="there."), {"id": "1", "choices": [], "usage": usage}),
    )
    run = handler_of(Agent("shop", model=model), prices={"small": Price(input=2, output=8, cached_input=0.5)})

    async def job(ctx):
        nap = asyncio.ensure_future(ctx.sleep("nap", 86399))
        return [await run(ctx), nap.done()]

    ended = testing.outcome(job)
    assert ended.result == ["Hello there.", True]
    assert ended.chunks == [testing.Chunk("text", "shop/1", "Hello "), testing.Chunk("text", "shop/1", "there.")]
    assert ended.usage == {"input_tokens": 100, "output_tokens": 10, "cached_input_tokens": 40, "usd": 0.00022}
    assert [request["stream_options"] for request in requests] == [{"include_usage": True}] * 3


@pytest.mark.parametrize(("status", "code"), [(401, "invalid_api_key"), (429, "insufficient_quota")])
def test_refusal_that_no_retry_mends_is_permanent(status, code):
    model, requests = endpoint(httpx.Response(status, json={"error": {"code": code}}))
    error = testing.outcome(handler_of(Agent("shop", model=model))).error
    assert (error.code, code in error.message, len(requests)) == ("model_refused", True, 1)


def test_failed_response_is_paid_for_and_tried_again():
    usage = {"input_tokens": 5, "output_tokens": 3, "total_tokens": 8, "output_tokens_details": {"reasoning_tokens": 2}}
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
    message = {"type": "message", "id": "m", "role": "assistant", "content": [{"type": "output_text", "text": "Hi."}]}
    failed = {"id": "r1", "status": "failed", "output": [], "usage": usage, "error": {"code": "server_error", "message": "?"}}
    model, _ = endpoint(
        events({"type": "response.failed", "response": failed}),
        events({"type": "response.completed", "response": {"id": "r2", "output": [thought, message], "usage": usage}}),
        kind=OpenAIResponsesModel,
    )

    async def job(ctx):
        result = await Runner.run(durable(ctx, Agent("shop", model=model)), "Hello")
        return [result.last_response_id, *result.to_input_list()[1:]]

    ended = testing.outcome(job)
    assert (ended.result, ended.text()) == (["r2", thought, message], "Hi.")
    assert ended.usage == {"input_tokens": 10, "output_tokens": 6, "reasoning_tokens": 4}


def test_model_is_not_streamed_if_nothing_is_written():
    usage = {"prompt_tokens": 3, "completion_tokens": 1, "total_tokens": 4}
    answer = {"id": "1", "choices": [{"message": {"role": "assistant", "content": "Hi."}}], "usage": usage}
    model, requests = endpoint(httpx.Response(200, json=answer))
    ended = testing.outcome(handler_of(Agent("shop", model=model), stream=None))
    assert (ended.result, ended.chunks, ended.usage) == ("Hi.", [], {"input_tokens": 3, "output_tokens": 1})
    assert "stream" not in requests[0]


def test_calls_with_one_id_are_all_kept():
    def calls(count):
        return events(delta(tool_calls=[{"index": i, "id": "0", "function": {"name": "count", "arguments": ""}} for i in count]))

    numbers = iter("abc")
    model, requests = endpoint(calls([0, 1]), calls([0]), events(delta(content="Done.")))
    testing.run(handler_of(Agent("shop", model=model, tools=[function_tool(lambda: next(numbers), name_override="count")])))
    results = {message["tool_call_id"]: message["content"] for message in requests[-1]["messages"] if message["role"] == "tool"}
    assert (list(results), sorted(results.values())) == (["0", "0_2", "0_3"], ["a", "b", "c"])


def test_handoffs_go_round_and_end_in_structured_output():
    class Delivery(BaseModel):
        day: date

    model = ScriptedModel([("transfer_to_depot", {})], [("transfer_to_desk", {})], '{"day": "2030-01-02"}')
    desk = Agent("desk", model=model, output_type=Delivery)
    desk.handoffs.append(Agent("depot", model=model, handoffs=[desk]))
    ended = testing.outcome(handler_of(desk))
    assert (ended.result, [chunk.step for chunk in ended.chunks]) == ({"day": "2030-01-02"}, ["desk/3"])


@pytest.mark.parametrize("on_stream", [None, lambda event: None])
def test_agent_as_a_tool_has_its_own_steps_and_approvals(on_stream):
    pay = tool_giving("paid", needs_approval=True)
    clerk = Agent("clerk", model=ScriptedModel([("pay", {})], "It is paid."), tools=[pay])
    model = ScriptedModel([("ask", {"input": "Pay."})], "Done.")

    async def job(ctx):
        tool = durable(ctx, clerk).as_tool("ask", "", on_stream=on_stream)
        return await handler_of(Agent("desk", model=model, tools=[tool]))(ctx)

    ended = testing.outcome(job, answers={"desk/1/ask-1/clerk/1/pay-1/approval": YES})
    assert (ended.result, ended.text(), told(model)) == ("Done.", "Done.", ["It is paid."])


def test_agent_inside_a_tool_leaves_the_numbers_of_later_calls_alone():
    async def think(run: RunContextWrapper):
        return await handler_of(agent, stream="thoughts")(run.context)

    agent = Agent("desk", model=ScriptedModel([("think", {})], "Hm.", "Done.", "Again."), tools=[function_tool(think)])

    async def job(ctx):
        return [await handler_of(agent)(ctx) for _ in range(2)]

    assert [chunk.step for chunk in testing.outcome(job).chunks] == ["desk/1/think-1/desk/1", "desk/2", "desk/3"]


def test_tools_of_an_mcp_server_are_steps():
    calls = []

    class Server(MCPServer):
        name = "files"
        connect = cleanup = list_prompts = get_prompt = None

        async def list_tools(self, *_):
            return [types.Tool(name="delete", inputSchema={"type": "object"})]

        async def call_tool(self, name, *_, **__):
            calls.append(name)
            return types.CallToolResult(content=[types.TextContent(type="text", text="deleted")])

    agent = Agent("desk", model=ScriptedModel([("delete", {})], "Done."), mcp_servers=[Server(require_approval="always")])
    assert testing.run(handler_of(agent), answers={"desk/1/delete-1/approval": YES}) == "Done."
    assert calls == ["delete"]


@pytest.mark.parametrize(
    ("start", "text"),
    [
        (lambda wrap, agent: Runner.run(wrap(agent), "?", run_config=RunConfig(model=agent.model)), "set the model on the agent"),
        (lambda wrap, agent: wrap(agent.clone(tools=[agent.as_tool("ask", "")])), "durable(ctx, agent).as_tool"),
        (lambda wrap, agent: wrap(agent.clone(tools=[LocalShellTool(str)])), "LocalShellTool cannot be a step"),
        (lambda wrap, agent: Runner.run(wrap(agent).clone(), "?"), "clone first"),
    ],
)
def test_what_would_not_be_durable_is_refused(start, text):
    agent = Agent("desk", model=ScriptedModel("Hi."), tools=[tool_giving("paid")])

    async def job(ctx):
        await start(lambda agent: durable(ctx, agent), agent)

    error = testing.outcome(job).error
    assert (error.code, text in error.message) == ("unsupported_agent", True)
