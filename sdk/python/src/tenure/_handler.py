"""A user's function as a handler."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, get_type_hints

from ._errors import PermanentError
from ._hints import Hints, Schema, Shape

_Parameter = inspect.Parameter


class Handler:
    """What the server is told of a function, and how a run's input becomes its arguments."""

    def __init__(self, function: Callable[..., Any], name: str, registration: dict[str, Any]) -> None:
        self.function, self.name, self.registration = function, name, registration
        self.is_async = inspect.iscoroutinefunction(inspect.unwrap(function)) or inspect.iscoroutinefunction(function)
        self._signature = inspect.signature(function)
        parameters = list(self._signature.parameters.values())
        if not parameters or self._is_input(parameters[0].annotation):
            raise TypeError(f"handler {name!r} must take a Context as its first parameter")
        self._parameters = parameters[1:]
        self._whole = [p.kind for p in self._parameters] == [_Parameter.POSITIONAL_ONLY]
        if not self._whole and any(p.kind in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL) for p in self._parameters):
            raise TypeError(f"handler {name!r} must take its input's fields by name, or all of it as (ctx, input, /)")

        self._load = Shape({}).load
        try:
            if registration["input_schema"] is None and (self._parameters or registration["mcp"]):
                schema, self._load = self._describe_input()
                registration["input_schema"] = schema or None
            if registration["output_schema"] is None:
                registration["output_schema"] = self._describe_output() or None
        except (TypeError, NameError) as error:
            raise TypeError(f"handler {name!r}: {error}: change the hint, or give input_schema or output_schema") from None

    def _hint(self, annotation: Any) -> Any:
        """Resolves one annotation alone, so that the context's may be a name that only a type checker sees."""

        def holder() -> None: ...

        holder.__annotations__ = {"hint": Any if annotation is _Parameter.empty else annotation}
        names = getattr(inspect.unwrap(self.function), "__globals__", {})
        return get_type_hints(holder, names, include_extras=True)["hint"]

    def _is_input(self, annotation: Any) -> bool:
        """Whether an annotation is that of JSON, which no context is."""
        try:
            return bool(Hints().describe(self._hint(annotation)).schema)
        except (TypeError, NameError):
            return False

    def _describe_input(self) -> Shape:
        hints = Hints()
        if self._whole:
            return hints.whole(hints.describe(self._hint(self._parameters[0].annotation)))
        named = [p for p in self._parameters if p.kind != p.VAR_KEYWORD]
        required = [p.name for p in named if p.default is p.empty]
        return hints.whole(hints.record({p.name: self._hint(p.annotation) for p in named}, required, named == self._parameters))

    def _describe_output(self) -> Schema:
        hints = Hints(output=True)
        return hints.whole(hints.describe(self._hint(self._signature.return_annotation))).schema

    def call(self, context: object, run_input: Any) -> Any:
        if not self._parameters:
            return self.function(context)
        try:
            value = self._load(run_input)
            bind = self._signature.bind
            arguments = bind(context, value) if self._whole else bind(context, **value)
        except (AttributeError, TypeError, ValueError) as error:
            raise PermanentError("invalid_input", f"the input does not fit the handler's parameters: {error}") from error
        return self.function(*arguments.args, **arguments.kwargs)
