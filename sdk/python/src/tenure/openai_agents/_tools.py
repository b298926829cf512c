"""Tools whose calls are steps, and whose approvals are questions."""

from __future__ import annotations

import contextlib
import copy
import inspect
import json
from typing import Any

from agents import (
    Agent,
    AgentsException,
    ApplyPatchTool,
    ComputerTool,
    FunctionTool,
    HostedMCPTool,
    LocalShellTool,
    ModelBehaviorError,
    RunContextWrapper,
    ShellTool,
    Tool,
    ToolApprovalItem,
)
from agents.tool import (
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from openai.types.responses import Response, ResponseFunctionToolCall

from .. import _json, _tries, _values
from .._classes import Classes
from .._errors import PermanentError
from .._waits import Question
from . import _keys
from ._options import Options, unsupported

# The server takes a question of 16 KiB.
_SHOWN_BYTES = 16000


class DurableTool:
    """A function tool for one call of the model, whose answer gives the keys. An id from the model would not be unique."""

    def __init__(self, tool: FunctionTool, agent: Agent[Any], options: Options) -> None:
        self._tool, self._agent, self._options, self._steps = tool, agent, options, options.steps
        self._calls: dict[str, tuple[str, ResponseFunctionToolCall]] = {}
        self._streamed = False

    def as_tool(self) -> FunctionTool:
        tool = copy.copy(self._tool)
        # The timeout is kept inside the step, so that a replay has the same outcome.
        tool.on_invoke_tool, tool.timeout_seconds = self, None
        if tool.needs_approval is not False:
            tool.needs_approval = self._ask
        return tool

    def expect(self, model_key: str, response: Response, streamed: bool) -> None:
        name = self._tool.name
        calls = [item for item in response.output if item.type == "function_call" and item.name == name]
        self._calls = {call.call_id: (f"{model_key}/{name}-{n}", call) for n, call in enumerate(calls, 1)}
        self._streamed = streamed

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        key, _ = self._calls[context.tool_call_id]
        with self._steps.unwinding(self._streamed), _keys.inside_tool_call(self._steps.current, key):
            if self._tool._is_agent_tool:  # Its agent has steps and questions of its own.
                return await invoke_function_tool(function_tool=self._tool, context=context, arguments=arguments)
            retry = self._options.tool_retry.get(self._tool.name)
            try:
                return await self._steps.run_once(key, lambda: self._try(context, arguments), retry)
            except PermanentError as error:
                raise _PermanentToolError(error.code, str(error)) from error

    async def _try(self, context: ToolContext[Any], arguments: str) -> Any:
        """If the last try fails, what the framework tells the model of that is the step's result."""
        attempt = self._steps.current.try_around()

        def is_tried_again(error: Exception) -> bool:
            return attempt is not None and _tries.is_tried_again(attempt, error)

        async def describe(context: RunContextWrapper[Any], error: Exception) -> str | None:
            # With None the framework raises the error. Arguments that are not valid would be no better next time.
            if is_tried_again(error) and not isinstance(error, ModelBehaviorError):
                return None
            return await maybe_invoke_function_tool_failure_error_function(function_tool=self._tool, context=context, error=error)

        tool = set_function_tool_failure_error_function(copy.copy(self._tool), describe)
        if is_tried_again(TimeoutError()):
            tool.timeout_behavior = "raise_exception"
        return _storable(await invoke_function_tool(function_tool=tool, context=context, arguments=arguments))

    async def _ask(self, context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
        """Stands in for needs_approval. False lets the call run, and True has the framework look the decision up."""
        name, rule, options = self._tool.name, self._tool.needs_approval, self._options
        key, call = self._calls[call_id]
        # The program has decided for every call, and an answer would not count.
        if context.is_tool_approved(name, "") is not None:
            return True

        async def needs_approval() -> bool:
            needed = rule(context, arguments, call_id) if callable(rule) else rule
            return bool(await needed if inspect.isawaitable(needed) else needed)

        with self._steps.unwinding(self._streamed):
            # A rule that changed its mind on a replay would run a call that was rejected.
            if callable(rule) and not await self._steps.run(f"{key}/needs-approval", needs_approval):
                return False
            message = _question(name, arguments)
            question = Question(
                f"{key}/approval", message, {"approved": bool}, options.approval_timeout, options.others_only, options.assignee
            )
            answer = await self._steps.ask(question)
        if answer.payload and answer.payload["approved"] is True:
            return False
        context.reject_tool(ToolApprovalItem(agent=self._agent, raw_item=call, tool_name=name))
        return True


class _PermanentToolError(PermanentError, AgentsException):
    """The framework wraps any other error of a tool, and the run would lose its code."""


def durable_of(tools: list[Tool]) -> list[DurableTool]:
    """Those behind the tools that a model is given."""
    invokers = [tool.on_invoke_tool for tool in tools if isinstance(tool, FunctionTool)]
    found = [invoker for invoker in invokers if isinstance(invoker, DurableTool)]
    if len(found) < len(invokers):
        raise unsupported("the clone of a durable agent has tools that are not steps: clone first, and give the clone to durable")
    return found


def check(tool: Tool) -> None:
    """Refuses a tool that would run on every pass, or would stop the agent to ask in a way that is not stored."""
    if isinstance(tool, ComputerTool | LocalShellTool | ApplyPatchTool) or (isinstance(tool, ShellTool) and tool.executor):
        raise unsupported(f"a {type(tool).__name__} cannot be a step: give the agent a function tool that does its work")
    if isinstance(tool, HostedMCPTool) and tool.tool_config.get("require_approval") != "never" and not tool.on_approval_request:
        raise unsupported('a HostedMCPTool needs require_approval "never" or on_approval_request: or else use mcp_servers')


def _question(name: str, arguments: dict[str, Any]) -> str:
    text = _json.storable(json.dumps(arguments, ensure_ascii=False))
    shown = text.encode()[:_SHOWN_BYTES].decode(errors="ignore")
    return f"Allow {name} with {shown}" + (f" and {len(text) - len(shown)} more characters?" if shown != text else "?")


def _storable(output: object) -> object:
    """The model is given str(output). If a stored copy would read otherwise, or there can be none, that text is stored."""
    with contextlib.suppress(Exception):  # The program's own serializers may raise anything.
        classes = Classes()
        data, hint = _values.dump(output, classes, exact=True)
        # Unlike _json.encode, this raises for a lone surrogate, which the server would refuse.
        text = json.dumps(data, ensure_ascii=False, allow_nan=False).encode()
        if str(_values.load(json.loads(text), hint, classes)) == str(output):
            return output
    return _json.storable(str(output))
