"""What a run would call and cost, worked out without a call."""

import msgspec

from omk_runtime import providers
from omk_runtime.core.answers import StoredAnswers
from omk_runtime.core.cost_ceilings import BYTES_PER_TOKEN
from omk_runtime.core.jobs import PlannedCall
from omk_runtime.core.ports import Usage
from omk_runtime.core.tally import plus
from omk_runtime.plan.models import Model
from omk_runtime.plan.targets import ModelTarget
from omk_runtime.providers.attachments import likely_tokens
from omk_runtime.providers.batching import may_batch
from omk_runtime.providers.prices import estimate
from omk_runtime.runs.binding import bind
from omk_runtime.suite import Suite

REPLY_TOKENS = 300  # assumed for the expected cost, where the cap is higher


class Forecast(msgspec.Struct):
    """Without retries. None is unknown: no price, or, for the worst case, no cap on a model's output."""

    calls: int = 0
    most_calls: int = 0  # if every tool loop uses all its turns
    reused: int = 0
    expected_usd: float | None = 0.0
    worst_usd: float | None = 0.0

    def add(self, expected: float | None, worst: float | None) -> None:
        self.calls += 1
        self.most_calls += 1
        self.expected_usd, self.worst_usd = plus(self.expected_usd, expected), plus(self.worst_usd, worst)


def forecast(suite: Suite, stored_answers: StoredAnswers, *, batch: bool = False) -> Forecast:
    total = Forecast()
    models = {providers.port_name(model): model for model in suite.models}
    prices = {port: providers.price_of(model, suite.config.prices) for port, model in models.items()}
    batched = {port for port, model in models.items() if batch and may_batch(model, suite.config.providers)}

    def worst(each: PlannedCall, carried: int | None) -> float | None:
        """`carried` tokens of earlier replies come on top of the request that is known now."""
        model, price = models[each.call.port], prices[each.call.port]
        if price is None or carried is None or providers.output_cap(model) is None:
            return None
        request = each.call.request + b" " * carried * BYTES_PER_TOKEN
        return providers.worst_case(model, price, request, batch=each.call.port in batched).usd

    def expected(each: PlannedCall, carried: int) -> float | None:
        price, attached = prices[each.call.port], likely_tokens(each.call.request)
        if price is None or attached is None:
            return None
        sent = len(each.call.request) // BYTES_PER_TOKEN + carried + attached
        usd = estimate(price, Usage(sent, _reply_tokens(models[each.call.port])))
        return usd * price.batch if usd and each.call.port in batched else usd

    for _, jobs in bind(suite.plan, suite.samples).blocks():
        control: tuple[int, int | None] = 0, 0  # its `likely` and `most`
        for job in jobs:
            target = suite.plan.targets[job.at.target]
            loop = target.max_turns if isinstance(target, ModelTarget) else 1
            likely = 0  # tokens of the replies so far, which later turns and judges will read
            most: int | None = 0
            for each in job.planned_calls(stored_answers):
                if each.stored:
                    total.reused += 1
                elif each.compares:
                    total.add(expected(each, likely + control[0]), worst(each, plus(most, control[1])))
                elif each.evaluates:
                    if each.call.port in models:
                        total.add(expected(each, likely), worst(each, most))
                elif model := models.get(each.call.port):
                    total.add(expected(each, likely), worst(each, most))
                    cap = providers.output_cap(model)
                    for turn in range(1, loop if providers.has_tools(each.call.request) else 1):
                        total.most_calls += 1
                        total.worst_usd = plus(total.worst_usd, worst(each, plus(most, cap and cap * turn)))
                    likely, most = likely + _reply_tokens(model), plus(most, cap)
                else:
                    total.add(None, suite.config.targets[job.at.target].max_usd)
                    likely, most = likely + REPLY_TOKENS, None
            if job is jobs[0]:
                control = likely, most
    return total


def _reply_tokens(model: Model) -> int:
    cap = providers.output_cap(model)
    return REPLY_TOKENS if cap is None else min(cap, REPLY_TOKENS)
