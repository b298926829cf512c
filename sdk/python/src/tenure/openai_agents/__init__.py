"""Runs agents of the OpenAI Agents SDK in a handler. It needs the extra tenure[openai-agents].

Each call of the model or of a tool is a step, text is streamed, usage is recorded, and a tool
that needs approval becomes a question.
"""

from importlib.util import find_spec

if find_spec("agents") is None:
    raise ImportError("tenure.openai_agents needs the OpenAI Agents SDK: install tenure[openai-agents]")

from ._agent import durable
from ._scripted import ScriptedModel
from ._usage import Price

__all__ = ["Price", "ScriptedModel", "durable"]
