import sys
from datetime import UTC, datetime, timedelta

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omk_runtime.core.ports import Spend, Usage
from omk_runtime.providers import Price, price_of, seal_model, worst_case
from omk_runtime.providers.prices import Tier, estimate
from tests.providers.conftest import PROTOCOLS

PRICES = {"p/echo": Price(2, 10, cache_read=0.5)}


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_cached_tokens_are_priced_apart_and_reasoning_once(protocol, provider, client):
    usage = (
        await client(prices=PRICES, base_url=provider("--usage", "cached").url, protocol=protocol)()
    ).usage
    assert usage == Usage(1000, 50, 800, None, 30, None, (200 * 2 + 800 * 0.5 + 50 * 10) / 1e6)


async def test_what_is_unknown_stays_unknown(provider, client):
    assert (await client(prices=PRICES, base_url=provider("--usage", "none").url)()).usage == Usage()
    assert (await client(base_url=provider("--usage", "tokens").url)()).usage == Usage(20, 5)


async def test_a_reported_cost_wins(scripted, client):
    body = {"choices": [{"message": {"content": "a"}}]}
    ask = client(
        prices=PRICES, base_url=scripted({"body": body, "headers": {"x-litellm-response-cost": "2e-3"}}).url
    )
    assert (await ask()).usage == Usage(cost_usd=0.002)
    assert (await ask()).usage == Usage(20, 5, cost_usd=0.001)


@pytest.mark.parametrize("inputs", [1000, 200_000, 200_001, 300_000])
@pytest.mark.parametrize(
    ("ref", "params"),
    [
        ("anthropic/claude-sonnet-4-5", {}),
        ("openai/gpt-5", {}),
        ("openai/gpt-5", {"service_tier": "priority"}),
        ("gemini/gemini-2.5-pro", {}),
    ],
)
def test_list_prices_agree_with_genai_prices(ref, params, inputs):
    seller, name = ref.split("/")
    usage = {"input_tokens": inputs, "output_tokens": 70, "cache_read_tokens": 500, "cache_write_tokens": 100}
    theirs = [
        genai_prices.calc_price(
            genai_prices.Usage(**usage),
            name,
            provider_id=seller,
            price_context=params,
            genai_request_timestamp=datetime.now(UTC) + timedelta(hours=hours),
        ).total_price
        for hours in (0, 23)  # the dearer, if a price changes today
    ]
    ours = estimate(price_of(seal_model(ref, params, {}, capped=True), {}), Usage(**usage))
    assert ours == pytest.approx(float(max(theirs)))


def test_no_list_price_for_a_local_or_unknown_model_or_without_the_package(monkeypatch):
    def listed(ref):
        return price_of(seal_model(ref, {}, {}, capped=False), {})

    assert listed("ollama/gpt-5") is None and listed("openai/nonesuch") is None
    monkeypatch.setitem(sys.modules, "genai_prices.data_snapshot", None)
    assert listed("openai/gpt-5") is None


def test_worst_case_counts_bytes_and_each_choice():
    model = seal_model("openai/m", {"max_tokens": 100, "n": 3}, {}, capped=True)
    assert worst_case(model, None, "é".encode() * 18) == Spend(1, 3 * (36 + 64 + 100), 0)


@given(
    st.lists(st.floats(0, 100), min_size=10, max_size=10),
    st.lists(st.integers(0, 100), min_size=5, max_size=5),
)
def test_no_reply_costs_more_than_its_worst_case(rates, tokens):
    price = Price(*rates[:5], per_call=0.01, tiers=(Tier(*rates[5:], above=150),))
    fresh, read, written, answer, reasoning = tokens
    model = seal_model("openai/m", {"max_tokens": max(1, answer + reasoning)}, {}, capped=True)
    usage = Usage(fresh + read + written, answer + reasoning, read, written, reasoning)
    assert estimate(price, usage) <= worst_case(model, price, b"x" * usage.input_tokens).usd + 1e-15
