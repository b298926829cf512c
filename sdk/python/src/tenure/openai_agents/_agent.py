"""The copy of an agent that runs in a handler."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, TypeVar

from agents import Agent, AgentHooks, FunctionTool, Handoff, ModelProvider, MultiProvider, RunContextWrapper, Tool, handoff

from .._context import AsyncContext, Context
from .._retry import Duration, Retry
from . import _tools
from ._model import DurableModel
from ._options import Options, unsupported
from ._steps import Steps
from ._usage import Price

A = TypeVar("A", bound=Agent[Any])

_MODEL_RETRY = Retry(attempts=5)
_ORIGINAL = "_tenure_original"


def durable(
    ctx: Context | AsyncContext,
    agent: A,
    *,
    key: str | None = None,
    stream: str | None = "text",
    prices: Mapping[str, Price] | None = None,
    model_provider: ModelProvider | None = None,
    model_retry: Retry = _MODEL_RETRY,
    tool_retry: Mapping[str, Retry] | None = None,
    others_only: bool = False,
    assignee: str | None = None,
    approval_timeout: Duration | None = None,
) -> A:
    """Give a copy of the agent whose calls of its model and tools are steps. Run it with any method of Runner.

    The options also hold for the agents that it hands off to.

    Args:
        key: What the keys of its steps begin with. The agent's name by default.
        stream: Where its text is written. With None the model is called without streaming.
        prices: By the model's name, so that usd is recorded beside the tokens.
        model_provider: Finds a model that is given by name. That of a RunConfig is not used.
        model_retry: For each call of the model.
        tool_retry: By the tool's name. A tool that is not named is tried once.
        others_only: Whether the subject who started the root run is barred from approving.
        assignee: A label by which its approvals can be listed.
        approval_timeout: After this, a call that has not been approved is rejected.
    """
    if not isinstance(ctx, Context | AsyncContext):
        raise TypeError(f"durable takes the handler's context first, and was given a {type(ctx).__name__}")
    if not isinstance(tool_retry, Mapping | None):
        raise TypeError(f'tool_retry is {tool_retry!r}, and must name its tools, as in {{"look_up": Retry(attempts=3)}}')
    for retry in (model_retry, *(tool_retry or {}).values()):
        if not isinstance(retry, Retry):
            raise TypeError(f"a retry is {retry!r}, and must be a Retry, such as Retry(attempts=3)")
    options = Options(
        steps=Steps(ctx),
        key=key or agent.name,
        stream=stream,
        prices=prices or {},
        model_provider=model_provider or MultiProvider(),
        model_retry=model_retry,
        tool_retry=tool_retry or {},
        others_only=others_only,
        assignee=assignee,
        approval_timeout=approval_timeout,
    )
    return _Copies(options).of(agent)


class _Copies:
    """One copy of each agent, made when it is first reached, since handoffs may go round in a circle."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._made: dict[int, Any] = {}

    def of(self, agent: A) -> A:
        agent = getattr(agent, _ORIGINAL, agent)
        if id(agent) not in self._made:
            self._made[id(agent)] = self._make(agent)
        made: A = self._made[id(agent)]
        return made

    def _make(self, original: Agent[Any]) -> Agent[Any]:
        if isinstance(original.model, DurableModel):
            raise unsupported(f"{original.name!r} is the clone of a durable agent: clone first, and give the clone to durable")
        if original.mcp_servers and isinstance(self._options.steps.ctx, Context):
            raise unsupported(f"{original.name!r} has MCP servers, whose connections belong to one loop: use an async handler")
        for tool in original.tools:
            _tools.check(tool)
            # as_tool keeps its agent where no copy can take its place.
            if isinstance(tool, FunctionTool) and tool._is_agent_tool and not hasattr(tool._agent_instance, _ORIGINAL):
                raise unsupported(f"the agent behind the tool {tool.name!r} is not durable: use durable(ctx, agent).as_tool(...)")
        agent = copy.copy(original)
        agent.model = model = DurableModel(original.model, self._options)
        agent.hooks = _Hooks(original, model)
        agent.handoffs = [self._handoff(target) for target in original.handoffs]

        # The framework calls this before each call of the model, and MCP servers' tools come only from it.
        async def get_all_tools(run_context: RunContextWrapper[Any]) -> list[Tool]:
            tools = await type(agent).get_all_tools(agent, run_context)
            return [_tools.DurableTool(t, agent, self._options).as_tool() if isinstance(t, FunctionTool) else t for t in tools]

        vars(agent).update({"get_all_tools": get_all_tools, _ORIGINAL: original})
        return agent

    def _handoff(self, target: Agent[Any] | Handoff[Any, Any]) -> Handoff[Any, Any]:
        made = copy.copy(target) if isinstance(target, Handoff) else handoff(target)
        find = made.on_invoke_handoff

        async def invoke(context: RunContextWrapper[Any], arguments: str) -> Any:
            return self.of(await find(context, arguments))

        made.on_invoke_handoff = invoke
        return made


class _Hooks(AgentHooks[Any]):
    """The agent's own hooks, and a check that its answers come from steps. Nothing else shows that RunConfig has a model."""

    def __init__(self, agent: Agent[Any], model: DurableModel) -> None:
        self._own, self._model, self._answers = agent.hooks or AgentHooks(), model, 0
        for name in dir(AgentHooks):
            if name.startswith("on_") and name != "on_llm_end":
                setattr(self, name, getattr(self._own, name))

    async def on_llm_end(self, *args: Any, **kwargs: Any) -> None:
        self._answers += 1
        if self._answers > self._model.calls:
            raise unsupported("RunConfig(model=...) replaces the model whose calls are steps: set the model on the agent")
        await self._own.on_llm_end(*args, **kwargs)
