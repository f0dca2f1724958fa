"""A search that spends the whole budget leaves its winner unproved. So the proof's share comes first."""

import math

from omk_runtime.core.ports import Spend
from omk_runtime.core.settings import Limits
from omk_runtime.errors import InputError
from omk_runtime.runs.forecast import Forecast

SPARE_CALLS = 1.1  # for retries
SPARE_COST = 2  # a better prompt is often longer, and so are its answers


class Allowance:
    """One budget, for the search and the confirmation together."""

    def __init__(
        self, limits: Limits, confirmation: Forecast, *, first: int, each: int, proposals: int
    ) -> None:
        """`first` calls measure the control, and a proposal takes up to `each`. Raises InputError."""
        self.is_default, self.each = limits == Limits(), each
        self.spent, self.seconds = Spend(), 0.0
        self.reserved_calls = math.ceil(confirmation.most_calls * SPARE_CALLS)
        self._expected_usd = confirmation.expected_usd or 0
        self.limits = (
            Limits(calls=self.reserved_calls + math.ceil((first + proposals * each) * SPARE_CALLS))
            if self.is_default
            else limits
        )
        least = {"calls": self.reserved_calls + first + each, "usd": self._expected_usd}
        for key, need in least.items():
            if (cap := getattr(self.limits, key)) is not None and cap < need:
                cause = f"one proposal and its confirmation take {need:,.6g} {key} or more"
                raise InputError(f"{cause}, and `budget.{key}` is {cap:,.6g}", "raise it, or remove `budget`")

    def in_words(self) -> str:
        caps = ", ".join(f"{cap:,.10g} {key}" for key, cap in self.for_confirmation().items())
        said = f"the suite sets no budget, so it is {caps}" if self.is_default else f"the budget is {caps}"
        if self.reserved_calls:
            said += f", and {self.reserved_calls:,} calls are reserved for the confirmation"
        return said

    def charge(self, spend: Spend, seconds: float) -> None:
        self.spent += spend
        self.seconds += seconds

    def for_confirmation(self) -> dict[str, float]:
        """All that is left, by the key of `budget`."""
        caps = {key: getattr(self.limits, key) for key in self._spent()}
        return {key: max(cap - self._spent()[key], 0) for key, cap in caps.items() if cap is not None}

    def for_search(self) -> dict[str, float]:
        """Tokens, dollars and time are set aside at the rate that the search's own calls have shown."""
        share = SPARE_COST * self.reserved_calls / max(self.spent.calls, 1)
        reserved = {key: share * amount for key, amount in self._spent().items()}
        reserved |= {"calls": self.reserved_calls, "usd": max(reserved["usd"], self._expected_usd)}
        left = {key: max(amount - reserved[key], 0) for key, amount in self.for_confirmation().items()}
        return {key: int(amount) if key == "tokens" else amount for key, amount in left.items()}

    def covers_a_proposal(self) -> bool:
        left = self.for_search()
        return all(left.values()) and left.get("calls", self.each) >= self.each

    def _spent(self) -> dict[str, float]:
        spent = self.spent
        return {"calls": spent.calls, "tokens": spent.tokens, "usd": spent.usd, "seconds": self.seconds}
