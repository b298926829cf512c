"""Handlers whose Pydantic schemas hosts cannot take as they are."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter

from tenure import Context, Worker

worker = Worker()


class Tree(BaseModel):
    name: str
    children: list["Tree"]


class Card(BaseModel):
    kind: Literal["card"]
    number: str


class Cash(BaseModel):
    kind: Literal["cash"]


Payment = Annotated[Card | Cash, Field(discriminator="kind")]


class Loose(BaseModel):
    anything: Any
    maybe: Any | None = None
    payment: Payment | None = None
    forest: dict[str, Tree] = {}


@worker.handler(mcp=True)
def add(ctx: Context, a: int, b: int) -> int:
    return ctx.step("add", lambda: a + b)


@worker.handler(mcp=True)
def pydantic_tree(ctx: Context, tree: Tree, /) -> Tree:
    return tree


@worker.handler(mcp=True, input_schema=Tree.model_json_schema())
def pydantic_reference(ctx: Context, tree: Any, /) -> Any:
    return tree


@worker.handler(mcp=True)
def pydantic_union(ctx: Context, payment: Card | Cash, /) -> Card | Cash:
    return payment


@worker.handler(mcp=True, input_schema=TypeAdapter(Payment).json_schema())
def pydantic_tagged(ctx: Context, payment: Any, /) -> Any:
    return payment


@worker.handler(mcp=True)
def pydantic_loose(ctx: Context, loose: Loose, extra: Any = None) -> Loose:
    return loose


worker.run()
