"""When a provider may next be called: by the limits that the suite sets, and the one that it shows."""

import math

SLOWEST = 1.0  # calls a second. Below this, the provider's own waits set the pace
RAMP_S = 5.0  # a learned rate doubles in this time, slowly at first, until the provider refuses again
LONGEST_GUESS_S = 30.0
CATCH_UP_S = 0.01  # timers fire late; without this, each delay would be lost for good


class Pace:
    """A refusal pauses every caller. The rate after it is what got through since the pause before.

    That is the provider's true rate whatever its window, since its allowance was empty at both ends.
    """

    def __init__(self, requests_per_minute: float | None, tokens_per_minute: float | None) -> None:
        self._request_s = 60 / requests_per_minute if requests_per_minute else 0.0
        self._token_s = 60 / tokens_per_minute if tokens_per_minute else 0.0
        self._requests_at = self._tokens_at = self.paused_until = -math.inf
        self._rate = math.inf
        self._since: float | None = None
        self._accepted = 0
        self._refused = False
        self._guess_s = 1.0

    def delay(self, now: float) -> float:
        return max(self._requests_at, self._tokens_at, self.paused_until) - now

    def start(self, now: float, tokens: int) -> None:
        if self._since is None:
            self._since = now
        if self._refused:
            self._rate = max(self._accepted / (now - self._since), SLOWEST)
            self._guess_s = 1.0 if self._accepted else min(2 * self._guess_s, LONGEST_GUESS_S)
            self._since, self._accepted, self._refused = now, 0, False
        self._accepted += 1
        rate = self._rate * (1 + ((now - self._since) / RAMP_S) ** 3)
        if gap := max(self._request_s, 1 / rate):
            self._requests_at = max(self._requests_at, now - CATCH_UP_S) + gap
        if self._token_s:
            self._tokens_at = max(self._tokens_at, now) + tokens * self._token_s

    def refund(self, tokens: int) -> None:
        """Give back what an attempt reserved and did not use."""
        self._tokens_at -= tokens * self._token_s

    def refuse(self, now: float, started: float, wait_s: float | None) -> None:
        """The call that started at `started` was refused."""
        wait_s = self._guess_s if wait_s is None else max(wait_s, CATCH_UP_S)
        self.paused_until = max(self.paused_until, now + wait_s)
        if self._since is not None and started >= self._since:
            self._accepted -= 1
            self._refused = True
