"""A user's callable as a handler."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any, get_type_hints

from ._errors import PermanentError, log
from ._hints import Hints, Schema, Shape
from ._retry import Retry

_Parameter = inspect.Parameter
_MARK = "_tenure_handler"


def name_of(function: Callable[..., Any]) -> str:
    while isinstance(function, functools.partial) and not hasattr(function, "__name__"):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)


def description_of(function: Callable[..., Any]) -> str | None:
    while isinstance(function, functools.partial) and "__doc__" not in vars(function):
        function = function.func
    return inspect.getdoc(function) or _layers(function)[-1].__doc__


def is_async(function: Callable[..., Any]) -> bool:
    return any(inspect.iscoroutinefunction(layer) for layer in _layers(function))


def _layers(function: Any) -> list[Any]:
    """A callable and what it wraps, down to the function that has the hints."""
    if isinstance(function, functools.partial):
        return [function, *_layers(function.func)]
    if (wrapped := inspect.unwrap(function)) is not function:
        return [function, *_layers(wrapped)]
    method = inspect.getattr_static(function, "__init__") if isinstance(function, type) else type(function).__call__
    return [function, *_layers(method)] if inspect.isfunction(method) else [function]


class Handler:
    """What the server is told of a callable, and how a run's input becomes its arguments."""

    def __init__(
        self, function: Callable[..., Any], name: str, registration: dict[str, Any], step_retry: Retry | None = None
    ) -> None:
        self.function, self.name, self.step_retry = function, name, step_retry
        self.is_async = is_async(function)
        self._declared = registration
        self._signature = inspect.signature(function)
        parameters = list(self._signature.parameters.values())
        if not parameters or self._is_input(parameters[0].annotation):
            raise TypeError(f"handler {name!r} must take a Context as its first parameter")
        self._parameters = parameters[1:]
        self._whole = [p.kind for p in self._inputs(legacy=False)] == [_Parameter.POSITIONAL_ONLY]
        if not self._whole and any(p.kind in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL) for p in self._parameters):
            raise TypeError(f"handler {name!r} must take its input's fields by name, or all of it as (ctx, input, /)")
        self.takes_fields = not self._whole
        self.registration, self._load = self._describe(legacy=False)

    def mark_function(self) -> None:
        """Lets the test kit find the options that a function was declared with. A bound method takes no mark."""
        with contextlib.suppress(AttributeError, TypeError):
            setattr(self.function, _MARK, self)

    @classmethod
    def of(cls, function: Callable[..., Any]) -> Handler:
        """The handler that a worker made of the function, or else one with the default options."""
        marked = getattr(function, _MARK, None)
        # functools.wraps copies the mark to another function.
        if isinstance(marked, cls) and marked.function is function:
            return marked
        return cls(function, name_of(function), {"input_schema": None, "output_schema": None, "mcp": False, "retry": {}})

    def legacy_registration(self) -> dict[str, Any] | None:
        """The registration with the schemas that release 0.1.0 made of these hints, if they differ."""
        try:
            registration, _ = self._describe(legacy=True)
        except TypeError:
            return None
        return None if registration == self.registration else registration

    def use_legacy_schemas(self) -> None:
        """Takes what those schemas allow, since open runs were started under them."""
        self.registration, self._load = self._describe(legacy=True)

    def _describe(self, legacy: bool) -> tuple[dict[str, Any], Callable[[Any], Any]]:
        registration, load = dict(self._declared), Shape({}).load
        inputs, outputs = Hints(legacy=legacy), Hints(output=True, legacy=legacy)
        try:
            if registration["input_schema"] is None and (self._inputs(legacy) or registration["mcp"]):
                schema, load = inputs.whole(self._describe_input(inputs, self._inputs(legacy)))
                registration["input_schema"] = schema or None
            if registration["output_schema"] is None:
                output: Schema = outputs.whole(outputs.describe(self._hint(self._signature.return_annotation))).schema
                registration["output_schema"] = output or None
        except (TypeError, NameError) as error:
            raise TypeError(f"handler {self.name!r}: {error}: change the hint, or give input_schema or output_schema") from None
        for note in inputs.ignored + outputs.ignored:
            log.warning("handler %r: the metadata %r is not understood, and has no effect", self.name, note)
        return registration, load

    def _inputs(self, legacy: bool) -> list[_Parameter]:
        """What a partial has bound is not the caller's to set."""
        partials = [layer for layer in _layers(self.function) if isinstance(layer, functools.partial) and not legacy]
        return [p for p in self._parameters if not any(p.name in partial.keywords for partial in partials)]

    def _hint(self, annotation: Any) -> Any:
        """Resolves one annotation alone, so that the context's may be a name that only a type checker sees."""

        def holder() -> None: ...

        holder.__annotations__ = {"hint": Any if annotation is _Parameter.empty else annotation}
        names = getattr(_layers(self.function)[-1], "__globals__", {})
        return get_type_hints(holder, names, include_extras=True)["hint"]

    def _is_input(self, annotation: Any) -> bool:
        """Whether an annotation is that of JSON, which no context is."""
        try:
            return bool(Hints().describe(self._hint(annotation)).schema)
        except (TypeError, NameError):
            return False

    def _describe_input(self, hints: Hints, parameters: list[_Parameter]) -> Shape:
        if self._whole:
            return hints.describe(self._hint(parameters[0].annotation))
        named = [p for p in parameters if p.kind != p.VAR_KEYWORD]
        defaults = {p.name: p.default for p in named}
        return hints.arguments({p.name: self._hint(p.annotation) for p in named}, defaults, len(named) == len(parameters))

    def call(self, context: object, run_input: Any) -> Any:
        if not self._parameters or (self.registration["input_schema"] is None and not self._inputs(legacy=False)):
            return self.function(context)
        try:
            value = self._load(run_input)
            bind = self._signature.bind
            arguments = bind(context, value) if self._whole else bind(context, **value)
        except (AttributeError, TypeError, ValueError, OverflowError) as error:
            raise PermanentError("invalid_input", f"the input does not fit the handler's parameters: {error}") from error
        return self.function(*arguments.args, **arguments.kwargs)
