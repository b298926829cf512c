"""What keeps its type through the journal, and Pydantic's habits on a handler's parameters."""

import errno
import functools
import json
import subprocess
import sys
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar
from uuid import UUID

import annotated_types
import pydantic
import pytest
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, create_model

from tenure import APIError, RunFailed, StepFailed, Worker, testing

T = TypeVar("T")
NOON = datetime(2030, 1, 2, 12, tzinfo=timezone(timedelta(hours=2)))


class Size(Enum):
    SMALL = "s"


class Point(NamedTuple):
    x: int
    at: date


@dataclass(frozen=True, slots=True)
class Box:
    size: Size
    corner: tuple[int, int]
    counts: dict[int, Decimal]


@dataclass
class Scaled:
    cents: int
    tags: list[str] = field(default_factory=list)

    def __post_init__(self):
        self.cents *= 100
        self.unit = "cent"


class Line(BaseModel):
    count: Annotated[int, AfterValidator(lambda count: count * 2)] = Field(alias="n")
    note: str = "none"


class Order(BaseModel):
    model_config = ConfigDict(extra="allow")
    lines: list[Line]
    host: IPv4Address
    url: pydantic.HttpUrl
    anything: Any


class Page(BaseModel, Generic[T]):
    items: list[T]


RESULTS = [
    NOON,
    datetime(2030, 1, 2, 3, 4, 5, 6),
    [
        date(2030, 1, 2),
        time(3, 4),
        timedelta(days=1, microseconds=1),
        UUID(int=7),
        Decimal("1.10"),
        Size.SMALL,
        "plain",
        b"\xff\0",
    ],
    {"boxes": [Box(Size.SMALL, (1, 2), {3: Decimal(4)})] * 2, "point": Point(1, date(2030, 1, 2)), "set": {(1, 2)}},
    {Size.SMALL: 1, UUID(int=1): None},
    Scaled(3),
    Order(lines=[Line(n=1)], host="127.0.0.1", url="http://localhost/a", anything=NOON, more=1),
    Page[Line](items=[Line(n=2)]),
    pydantic.RootModel[list[date]]([date(2030, 1, 2)]),
]


@pytest.mark.parametrize("result", RESULTS, ids=lambda result: type(result).__name__)
def test_step_result_has_its_type_on_every_pass(result):
    seen = []
    testing.run(lambda ctx: seen.append(ctx.step("make", lambda: result)))
    assert seen == [result, result]
    assert [repr(value) for value in seen] == [repr(result)] * 2
    assert getattr(seen[1], "__dict__", None) == getattr(result, "__dict__", None)
    assert getattr(seen[1], "model_fields_set", None) == getattr(result, "model_fields_set", None)


def test_classes_that_the_handler_defines_are_those_of_each_pass():
    def job(ctx):
        @dataclass
        class Local:
            n: int

        class Refused(Exception): ...

        def refuse():
            raise Refused

        with pytest.raises(Refused):
            ctx.step("refuse", refuse)
        return ctx.step("make", Local, 1) == Local(1)

    assert testing.run(job) is True


def test_secret_is_not_stored():
    login = create_model("Login", password=(pydantic.SecretStr, ...))
    with pytest.raises(RunFailed, match="SecretStr would be stored"):
        testing.run(lambda ctx: ctx.step("login", login, password="hunter2"))


class Throttled(Exception):
    def __init__(self, *, status, response):
        self.status, self.response = status, response

    def __str__(self):
        return f"{self.status} from {type(self.response).__name__}"


def error_of(function, *args):
    try:
        function(*args)
    except Exception as error:
        return error


@pytest.mark.parametrize(
    ("error", "look"),
    [
        (KeyError("id"), lambda error: error.args),
        (FileNotFoundError(errno.ENOENT, "No such file", "a.txt"), lambda error: (error.errno, error.filename)),
        (Throttled(status=429, response=object()), lambda error: error.status),
        (error_of(json.loads, "{"), lambda error: error.pos),
        (error_of(b"\xff".decode), lambda error: error.reason),
        (error_of(Line.model_validate, {"n": "x"}), lambda error: error.errors()),
        (subprocess.CalledProcessError(2, ["make"], "output"), lambda error: (error.returncode, error.stdout)),
        (SystemExit(3), lambda error: error.code),
    ],
    ids=lambda value: type(value).__name__,
)
def test_failure_comes_back_as_its_class_with_its_message_and_fields(error, look):
    seen = []

    def fail():
        raise error

    def job(ctx):
        try:
            ctx.step("fail", fail)
        except type(error) as caught:
            seen.append(caught)

    testing.run(job)
    first, replayed = seen
    assert first is error
    assert replayed is not error
    assert (str(replayed), look(replayed)) == (str(error), look(error))


def test_class_that_the_process_lacks_is_not_imported(caplog):
    lost_error = type("Gone", (Exception,), {"__module__": "this"})
    lost_result = dataclass(type("Lost", (), {"__module__": __name__, "__annotations__": {"n": int}}))

    def fail():
        raise lost_error("it broke")

    def job(ctx):
        result = ctx.step("make", lost_result, 1)
        try:
            ctx.step("fail", fail)
        except StepFailed as error:
            return [error.step, error.type, str(error), result == {"n": 1}]
        except lost_error:
            lost_error.__qualname__ = lost_result.__qualname__ = "Renamed"

    assert testing.run(job) == ["fail", "Gone", "it broke", True]
    assert "this" not in sys.modules
    assert "given as plain JSON" in caplog.text


class Node(BaseModel):
    children: list["Node"] = []


class Strict(BaseModel):
    model_config = ConfigDict(strict=True)
    at: datetime
    pair: tuple[int, Size]


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]


def wrapped(**fields):
    return create_model("Wrapper", address=(create_model("Address", **fields), ...))


Billing = create_model("Billing", to=(wrapped(iban=(str, ...)), ...))
Shipping = create_model("Shipping", to=(wrapped(street=(str, ...)), ...))


def test_pydantic_habits_work_on_parameters(sync_client, worker, serve):
    @worker.handler(mcp=True)
    def whole(ctx, node: Node, /) -> Node:
        return node.children[0]

    @worker.handler(mcp=True, max_attempts=1)
    def send(
        ctx,
        count: Annotated[int, Field(description="How many.", ge=1)],
        name: Annotated[str, annotated_types.MaxLen(3), AfterValidator(str.upper)],
        pet: Annotated[Cat | Dog, Field(discriminator="kind")],
        strict: Strict,
        billing: Billing,
        shipping: Shipping,
        sender: str = Field(alias="from"),
        limit: int = Field(5, le=9),
        tags: list[str] = Field(default_factory=list),  # noqa: B008
    ):
        addresses = [billing.to.address.iban, shipping.to.address.street]
        return [count, name, type(pet).__name__, strict.at.year, *addresses, sender, limit, tags]

    serve(worker, "send")
    schema = sync_client.get_handler("send")["input_schema"]
    assert schema["properties"]["count"] == {"type": "integer", "minimum": 1, "description": "How many."}
    assert schema["properties"]["limit"] == {"type": "integer", "maximum": 9, "default": 5}
    fields = {
        "count": 1,
        "name": "ada",
        "pet": {"kind": "dog"},
        "strict": {"at": "2030-01-02T03:04:05Z", "pair": [1, "s"]},
        "billing": {"to": {"address": {"iban": "X"}}},
        "shipping": {"to": {"address": {"street": "Y"}}},
        "from": "me",
    }
    assert schema["required"] == list(fields)

    def result(handler, run_input):
        return sync_client.wait_for_result(sync_client.start_run(handler=handler, input=run_input)["id"])

    assert result("send", fields) == [1, "ADA", "Dog", 2030, "X", "Y", "me", 5, []]
    assert result("whole", {"children": [{}]}) == {"children": []}
    for name, wrong in {"count": 0, "name": "grace", "shipping": fields["billing"]}.items():
        with pytest.raises(APIError, match=name):
            result("send", {**fields, name: wrong})


def test_metadata_that_is_not_understood_gets_a_warning(caplog):
    def job(ctx, n: Annotated[int, range(3), annotated_types.Gt(0)]): ...

    Worker().handler(job)
    assert [record.getMessage() for record in caplog.records] == [
        "handler 'job': the metadata range(0, 3) is not understood, and has no effect"
    ]


class Greeter:
    async def __call__(self, ctx, name: "Size"):
        return await ctx.step("greet", lambda: name.name)

    def method(self, ctx, name: Size):
        return name.name


async def with_database(ctx, name: "Size", database: bytes):
    return name.name if database else None


@pytest.mark.parametrize(
    "function",
    [Greeter(), Greeter().method, functools.partial(with_database, database=b"db"), lambda ctx, name: Greeter()(ctx, Size(name))],
)
def test_any_callable_is_a_handler(function):
    assert testing.run(Worker().handler(function), {"name": "s"}) == "SMALL"


def bounded(ctx, count: Annotated[int, Field(ge=1)], limit: int = Field(5)):
    return [count, limit]


def released_schema(count_type):
    properties = {"count": {"type": count_type}, "limit": {"type": "integer"}}
    return {"type": "object", "properties": properties, "required": ["count"], "additionalProperties": False}


def test_schema_that_the_first_release_stored_stays_in_force(sync_client, worker, serve, caplog):
    sync_client.register_handler("bounded", input_schema=released_schema("integer"))
    worker.handler(bounded)
    serve(worker, "bounded")
    assert sync_client.wait_for_result(sync_client.start_run(handler="bounded", input={"count": -1})["id"]) == [-1, 5]
    assert "keeps the schemas that an earlier release stored" in caplog.text


def test_schema_that_has_really_changed_is_refused(sync_client, worker):
    sync_client.register_handler("bounded", input_schema=released_schema("string"))
    worker.handler(bounded)
    with pytest.raises(APIError, match="raise its version"):
        worker.run()
