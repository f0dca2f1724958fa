"""What a call may cost, and what one did where the provider does not say."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Annotated, Any, TypeVar

from msgspec import Meta
from msgspec.structs import replace

from omk_runtime.core.ports import Spend, Usage
from omk_runtime.plan.models import Model
from omk_runtime.providers.attachments import most_tokens
from omk_runtime.providers.clouds import VERTEX_GLOBAL
from omk_runtime.providers.config import BUILT_IN, known_server
from omk_runtime.providers.models import DEFAULT_CAP, has_tools, output_cap
from omk_stats.records import Record

Usd = Annotated[float, Meta(ge=0, le=1e9)]

# Tokens that a server adds to a request: its chat template, and its instructions for tools or a schema.
TEMPLATE_TOKENS, TOOL_TOKENS = 64, 768
CONTEXT_WINDOW = 1_100_000  # tokens: the largest of today's hosted models
BATCH_RATE = 0.5  # of the list price, at OpenAI and Anthropic
REGIONAL = 1.1  # times the list price, where OpenAI or Anthropic keeps a call within one region
# These bring in input that the server holds or fetches, or have it make further calls.
_UNBOUNDED = (
    *("previous_response_id", "conversation", "prompt", "thread", "context_management", "fallbacks"),
    *("web_search_options", "mcp_servers", "best_of"),
)


class Rates(Record, frozen=True):
    input: Annotated[Usd, Meta(description="USD per million input tokens")]
    output: Annotated[Usd, Meta(description="USD per million output tokens")]
    cache_read: Annotated[Usd | None, Meta(description="For cached input; `input` by default")] = None
    cache_write: Annotated[Usd | None, Meta(description="For caching input; `input` by default")] = None
    reasoning: Annotated[Usd | None, Meta(description="For reasoning; `output` by default")] = None


SomeRates = TypeVar("SomeRates", bound=Rates)


class Tier(Rates, frozen=True, kw_only=True):
    above: Annotated[int, Meta(ge=0, description="These rates hold for calls with more input tokens")]


class Price(Rates, frozen=True):
    """In USD per million tokens."""

    per_call: Annotated[Usd, Meta(description="USD for each call, besides its tokens")] = 0.0
    tiers: Annotated[tuple[Tier, ...], Meta(description="Other rates for long inputs")] = ()
    priority: Annotated[
        float, Meta(ge=1, le=100, description="Times dearer, if a project's setting picks the priority tier")
    ] = 2.5
    batch: Annotated[float, Meta(gt=0, le=1, description="The share of these prices that a batch costs")] = (
        BATCH_RATE
    )
    context_window: Annotated[int, Meta(ge=1, description="Input tokens, reserved for a call with a PDF")] = (
        CONTEXT_WINDOW
    )


def price_of(model: Model, prices: Mapping[str, Price]) -> Price | None:
    """The suite's price, or else the one in genai-prices if that is installed."""
    price = prices.get(f"{model.provider}/{model.name}") or _listed(model)
    options = (model.params.get(name) for name in ("cache_control", "prompt_cache_options"))
    if price and any(isinstance(each, dict) and str(each.get("ttl")).endswith("h") for each in options):
        return replace(_with_long_cache(price), tiers=tuple(map(_with_long_cache, price.tiers)))
    return price


def unbounded_parameter(model: Model) -> str | None:
    """A parameter under which a call's cost has no bound that omk can know."""
    own_tools = [each for each in model.params.get("tools") or () if isinstance(each, dict)]
    if any(each.get("type") not in (None, "function", "custom") for each in own_tools):
        return "tools"
    return next((name for name in _UNBOUNDED if model.params.get(name)), None)


def surcharge(model: Model, price: Price, body: Mapping[str, Any]) -> float:
    """How many times dearer a reply was, by a setting of the account that the request does not show."""
    usage = body.get("usage")
    region = usage.get("inference_geo") if isinstance(usage, dict) else None
    dearer = price.priority if body.get("service_tier") == "priority" and _leaves_tier_open(model) else 1
    return dearer * (1 if region in (None, "", "global", "not_available") else REGIONAL)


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
    return max(total, 0) * usage.surcharge / 1e6 + price.per_call


def worst_case(model: Model, price: Price | None, request: bytes, *, batch: bool = False) -> Spend:
    """No token is shorter than a byte. A model with no cap has no worst case: it counts the default cap."""
    instructed = has_tools(request) or b'"json_schema"' in request
    choices = model.params.get("n") or 1  # some servers bill the input again for each
    window = price.context_window if price else CONTEXT_WINDOW
    attached = most_tokens(request, model, _seller(model.provider, model.base_url), window)
    sent = (len(request) + attached + TEMPLATE_TOKENS + TOOL_TOKENS * instructed) * choices
    cap = output_cap(model)
    received = (DEFAULT_CAP if cap is None else cap) * choices
    if price is None:
        return Spend(1, sent + received)
    dearest = max(
        sent * max(rates.input, rates.cache_read or 0, rates.cache_write or 0)
        + received * max(rates.output, rates.reasoning or 0)
        for rates in (price, *(tier for tier in price.tiers if sent > tier.above))
    )
    if batch:
        dearest *= price.batch
    elif _leaves_tier_open(model) and _seller(model.provider, model.base_url) in ("openai", "azure"):
        dearest *= price.priority
    region = model.params.get("inference_geo")
    if region != "global" and (region or _seller(model.provider, model.base_url) == "anthropic"):
        dearest *= REGIONAL
    return Spend(1, sent + received, dearest / 1e6 + price.per_call)


def _leaves_tier_open(model: Model) -> bool:
    return model.params.get("service_tier") in (None, "auto")


@cache
def _seller(provider: str, url: str) -> str | None:
    return known_server(url) or (provider if provider in BUILT_IN and not BUILT_IN[provider].local else None)


def _with_long_cache(rates: SomeRates) -> SomeRates:
    """Writing to a cache that lasts for hours costs twice the input."""
    return replace(rates, cache_write=max(rates.cache_write or 0, 2 * rates.input))


def _listed(model: Model) -> Price | None:
    """From the data that ships inside genai-prices: nothing is fetched."""
    seller = _seller(model.provider, model.base_url)
    if seller is None and not model.base_url.startswith("https:"):
        return None  # a local server: spare it the import
    try:
        from genai_prices.data_snapshot import get_snapshot

        url = None if seller else model.base_url
        name = re.sub("^(google|anthropic|meta)/", "", model.name) if seller == "vertex" else model.name
        listed_as = {"bedrock": "aws", "vertex": "google"}.get(seller or "", seller)
        _, listing = get_snapshot().find_provider_model(name, None, listed_as, url)
    except (ImportError, LookupError):
        return None
    context = {name: str(value) for name, value in model.params.items() if name in ("service_tier", "speed")}
    if seller == "azure" and context.get("service_tier") == "flex":  # the list has only OpenAI's discount
        del context["service_tier"]
    if seller in ("bedrock", "vertex") and context.get("service_tier") == "priority":
        return None  # the list has only the standard tier, which would understate a budget's worst case
    regional = seller == "openai" and ".api.openai.com" in model.base_url
    if seller == "vertex" and model.protocol == "anthropic":  # the list has the global endpoint's price
        regional = model.base_url != VERTEX_GLOBAL
    # Some prices depend on the hour, and a run may last all day.
    hours = [datetime.now(UTC) + timedelta(hours=hour) for hour in range(24)]

    def dearest(context: dict[str, str]) -> Price | None:
        times, writes = REGIONAL if regional else 1, model.protocol != "embeddings"
        found = (_from_listing(listing.get_prices(at, context), times, writes=writes) for at in hours)
        return max(filter(None, found), key=lambda price: price.input + price.output, default=None)

    price, urgent = dearest(context), dearest(context | {"service_tier": "priority"})
    if price and urgent and price.input and price.output and urgent != price:
        return replace(price, priority=max(urgent.input / price.input, urgent.output / price.output))
    return price


def _from_listing(listed: Any, times: float, *, writes: bool) -> Price | None:
    columns = {
        "input": listed.input_mtok,
        "output": listed.output_mtok if writes else 0,
        "cache_read": listed.cache_read_mtok,
        "cache_write": listed.cache_write_mtok,
        "reasoning": listed.output_reasoning_mtok,
    }
    if columns["input"] is None or columns["output"] is None:
        return None

    def rates(tokens: int) -> dict[str, Any]:
        return {name: times * _rate(column, tokens) for name, column in columns.items() if column is not None}

    starts = sorted({tier.start for column in columns.values() for tier in getattr(column, "tiers", ())})
    tiers = tuple(Tier(**rates(start), above=start) for start in starts)
    return Price(**rates(0), per_call=_rate(listed.requests_kcount or 0, 0) / 1000, tiers=tiers)


def _rate(column: Any, tokens: int) -> float:
    reached = [tier.price for tier in getattr(column, "tiers", ()) if tier.start <= tokens]
    return float(reached[-1] if reached else getattr(column, "base", column))
