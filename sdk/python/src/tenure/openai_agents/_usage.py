"""A model's tokens as a run's usage."""

from __future__ import annotations

from dataclasses import dataclass

from openai.types.responses import ResponseUsage


@dataclass(frozen=True)
class Price:
    """US dollars for a million tokens. Cached input costs as much as other input by default."""

    input: float
    output: float
    cached_input: float | None = None


def amounts(usage: ResponseUsage, price: Price | None) -> dict[str, float]:
    """Cached tokens are among the input tokens, and reasoning tokens among the output tokens."""
    # Other endpoints than OpenAI's may leave the details out.
    cached = getattr(usage.input_tokens_details, "cached_tokens", 0) or 0
    reasoning = getattr(usage.output_tokens_details, "reasoning_tokens", 0) or 0
    found: dict[str, float] = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
    if cached:
        found["cached_input_tokens"] = cached
    if reasoning:
        found["reasoning_tokens"] = reasoning
    if price is not None:
        for_cached = price.input if price.cached_input is None else price.cached_input
        cost = (usage.input_tokens - cached) * price.input + cached * for_cached + usage.output_tokens * price.output
        found["usd"] = round(cost / 1e6, 12)
    return found
