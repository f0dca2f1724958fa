"""What a call can cost at most. A price list can be wrong, so what calls really cost corrects it."""

from collections.abc import Mapping

import trio

from omk_runtime.core.ports import Call, Port, Spend

CHECK_S = 10.0


class Quotes:
    def __init__(self, ports: Mapping[str, Port]) -> None:
        self._ports = ports
        self._floors: dict[str, Spend] = {}  # by port: the dearest call that passed its quote
        self._checks: dict[str, trio.Event] = {}

    def worst_case(self, call: Call) -> Spend:
        need = self._ports[call.port].worst_case(call.request)
        if floor := self._floors.get(call.port):
            return Spend(need.calls, max(need.tokens, floor.tokens), max(need.usd, floor.usd))
        return need

    def learn(self, call: Call, need: Spend, charge: Spend) -> None:
        tokens = charge.tokens if charge.tokens > need.tokens else 0
        usd = charge.usd if charge.usd > need.usd else 0.0
        if tokens or usd:
            floor = self._floors.get(call.port, Spend())
            self._floors[call.port] = Spend(0, max(floor.tokens, tokens), max(floor.usd, usd))

    async def check(self, call: Call) -> None:
        """Let a provider's first call go alone for a moment, so that a wrong price shows before a burst."""
        if (first := self._checks.get(call.port)) is not None:
            if not first.is_set():
                with trio.move_on_after(CHECK_S):
                    await first.wait()
                first.set()
        elif not self._ports[call.port].runs_code:
            self._checks[call.port] = trio.Event()

    def checked(self, call: Call) -> None:
        if (first := self._checks.get(call.port)) is not None:
            first.set()
