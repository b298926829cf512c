from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime, timezone
from enum import Enum
from typing import TYPE_CHECKING, Annotated, Literal, TypedDict

import pydantic
import pytest

from tenure import APIError

if TYPE_CHECKING:
    from tenure import Context


class Size(Enum):
    SMALL = "s"
    LARGE = "l"


@dataclass
class Tree:
    size: Size
    children: list[Tree] = field(default_factory=list)


@dataclass
class Circle:
    kind: Literal["circle"]


@dataclass
class Square:
    kind: Literal["square"]


class Extras(TypedDict, total=False):
    pair: tuple[int, str]


class Line(pydantic.BaseModel):
    count: int


class Order(pydantic.BaseModel):
    lines: list[Line]


def test_schemas_and_description_come_from_the_function(sync_client, worker, serve):
    @worker.handler(mcp=True, version=3)
    def pack(ctx: Context, count: Annotated[int, "How many.", {"minimum": 1}], note: str | None = None) -> dict[str, float]:
        """Pack a box."""

    serve(worker, "pack")
    handler = sync_client.get_handler("pack")
    assert (handler["description"], handler["version"], handler["mcp"]) == ("Pack a box.", 3, True)
    assert handler["input_schema"] == {
        "type": "object",
        "properties": {
            "count": {"type": "integer", "description": "How many.", "minimum": 1},
            "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        },
        "required": ["count"],
        "additionalProperties": False,
    }
    assert handler["output_schema"] == {"type": "object", "additionalProperties": {"type": "number"}}


def test_arguments_are_of_their_hinted_types(sync_client, worker, serve):
    @worker.handler(max_attempts=1)
    def typed(ctx: Context, tree: Tree, shape: Circle | Square, extras: Extras, order: Order, at: datetime, n: int) -> Tree:
        assert tree == Tree(Size.SMALL, [Tree(Size.LARGE)])
        assert (shape, extras, order) == (Square("square"), {"pair": (1, "a")}, Order(lines=[Line(count=2)]))
        assert at == datetime(2030, 1, 2, 3, 4, 5, 123456, timezone.utc)
        assert type(n) is int
        return tree.children[0]

    serve(worker, "typed")
    fields = {
        "tree": {"size": "s", "children": [{"size": "l"}]},
        "shape": {"kind": "square"},
        "extras": {"pair": [1, "a"]},
        "order": {"lines": [{"count": 2}]},
        "at": "2030-01-02T03:04:05.123456789Z",
        "n": 2.0,
    }
    assert sync_client.wait_for_result(sync_client.start_run(handler="typed", input=fields)["id"]) == {
        "size": "l",
        "children": [],
    }
    with pytest.raises(APIError, match=r"input\.tree\.children\[0\]\.size"):
        sync_client.start_run(handler="typed", input={**fields, "tree": {"size": "s", "children": [{"size": "xl"}]}})


def test_positional_parameter_takes_the_whole_input(sync_client, worker, serve):
    @worker.handler
    def total(ctx: Context, numbers: list[int], /) -> int:
        return sum(numbers)

    serve(worker, "total")
    assert sync_client.wait_for_result(sync_client.start_run(handler="total", input=[1, 2])["id"]) == 3


def test_handler_that_forgets_its_context_is_refused_at_once(worker):
    def job(order_id: str, amount: float): ...

    with pytest.raises(TypeError, match="Context as its first parameter"):
        worker.handler(job)


def test_hint_that_json_cannot_hold_is_refused_at_once(worker):
    def job(ctx: Context, data: bytes): ...

    with pytest.raises(TypeError, match=r"handler 'job'.*bytes.*cannot be JSON"):
        worker.handler(job)
    worker.handler(input_schema={"type": "object"})(job)
