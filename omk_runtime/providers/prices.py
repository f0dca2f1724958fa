"""What a call may cost, and what one did where the provider does not say."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from msgspec import Meta

from omk_runtime.core.ports import Spend, Usage
from omk_runtime.plan.models import Model
from omk_runtime.providers.config import BUILT_IN, known_server
from omk_runtime.providers.models import DEFAULT_CAP, has_tools, output_cap
from omk_stats.records import Record

Usd = Annotated[float, Meta(ge=0, le=1e9)]

# Tokens that a server adds to a request: its chat template, and its instructions for tools or a schema.
TEMPLATE_TOKENS, TOOL_TOKENS = 64, 768


class Rates(Record, frozen=True):
    input: Annotated[Usd, Meta(description="USD per million input tokens")]
    output: Annotated[Usd, Meta(description="USD per million output tokens")]
    cache_read: Annotated[Usd | None, Meta(description="For cached input; `input` by default")] = None
    cache_write: Annotated[Usd | None, Meta(description="For caching input; `input` by default")] = None
    reasoning: Annotated[Usd | None, Meta(description="For reasoning; `output` by default")] = None


class Tier(Rates, frozen=True, kw_only=True):
    above: Annotated[int, Meta(ge=0, description="These rates hold for calls with more input tokens")]


class Price(Rates, frozen=True):
    """In USD per million tokens."""

    per_call: Annotated[Usd, Meta(description="USD for each call, besides its tokens")] = 0.0
    tiers: Annotated[tuple[Tier, ...], Meta(description="Other rates for long inputs")] = ()


def price_of(model: Model, prices: Mapping[str, Price]) -> Price | None:
    """The suite's price, or else the one in genai-prices if that is installed."""
    return prices.get(f"{model.provider}/{model.name}") or _listed(model)


def estimate(price: Price, usage: Usage) -> float | None:
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    passed = [tier for tier in price.tiers if usage.input_tokens > tier.above]
    rates: Rates = max(passed, key=lambda tier: tier.above) if passed else price
    total = usage.input_tokens * rates.input + usage.output_tokens * rates.output
    for tokens, rate, counted_at in (
        (usage.cache_read_tokens, rates.cache_read, rates.input),
        (usage.cache_write_tokens, rates.cache_write, rates.input),
        (usage.reasoning_tokens, rates.reasoning, rates.output),
    ):
        if tokens and rate is not None:
            total += tokens * (rate - counted_at)
    return max(total, 0) / 1e6 + price.per_call


def worst_case(model: Model, price: Price | None, request: bytes) -> Spend:
    """No token is shorter than a byte. A model with no cap has no worst case: it counts the default cap."""
    instructed = has_tools(request) or b'"json_schema"' in request
    sent = len(request) + TEMPLATE_TOKENS + TOOL_TOKENS * instructed
    received = (output_cap(model) or DEFAULT_CAP) * (model.params.get("n") or 1)
    if price is None:
        return Spend(1, sent + received)
    dearest = max(
        sent * max(rates.input, rates.cache_read or 0, rates.cache_write or 0)
        + received * max(rates.output, rates.reasoning or 0)
        for rates in (price, *(tier for tier in price.tiers if sent > tier.above))
    )
    return Spend(1, sent + received, dearest / 1e6 + price.per_call)


def _listed(model: Model) -> Price | None:
    """From the data that ships inside genai-prices: nothing is fetched."""
    hosted = model.provider in BUILT_IN and not BUILT_IN[model.provider].local
    seller = known_server(model.base_url) or (model.provider if hosted else None)
    if seller is None and not model.base_url.startswith("https:"):
        return None  # a local server: spare it the import
    try:
        from genai_prices.data_snapshot import get_snapshot

        url = None if seller else model.base_url
        _, listing = get_snapshot().find_provider_model(model.name, None, seller, url)
    except (ImportError, LookupError):
        return None
    context = {name: str(value) for name, value in model.params.items() if name in ("service_tier", "speed")}
    # Some prices depend on the hour, and a run may last all day.
    hours = [datetime.now(UTC) + timedelta(hours=hour) for hour in range(24)]
    found = [_from_listing(listing.get_prices(hour, context), model) for hour in hours]
    return max(filter(None, found), key=lambda price: price.input + price.output, default=None)


def _from_listing(listed: Any, model: Model) -> Price | None:
    cache = model.params.get("cache_control")
    for_an_hour = isinstance(cache, dict) and cache.get("ttl") == "1h"
    columns = {
        "input": listed.input_mtok,
        "output": listed.output_mtok,
        "cache_read": listed.cache_read_mtok,
        "cache_write": (for_an_hour and listed.cache_write_1h_mtok) or listed.cache_write_mtok,
        "reasoning": listed.output_reasoning_mtok,
    }
    if columns["input"] is None or columns["output"] is None:
        return None

    def rates(tokens: int) -> dict[str, Any]:
        return {name: _rate(column, tokens) for name, column in columns.items() if column is not None}

    starts = sorted({tier.start for column in columns.values() for tier in getattr(column, "tiers", ())})
    tiers = tuple(Tier(**rates(start), above=start) for start in starts)
    return Price(**rates(0), per_call=_rate(listed.requests_kcount or 0, 0) / 1000, tiers=tiers)


def _rate(column: Any, tokens: int) -> float:
    reached = [tier.price for tier in getattr(column, "tiers", ()) if tier.start <= tokens]
    return float(reached[-1] if reached else getattr(column, "base", column))
