"""What a call can cost at most. A price list can be wrong, so what calls really cost corrects it."""

from collections.abc import Callable, Iterable, Mapping

from omk_runtime.core.ports import Call, Port, Spend
from omk_runtime.core.work import Output

BYTES_PER_TOKEN = 4


class CostCeilings:
    def __init__(
        self,
        ports: Mapping[str, Port],
        floors: Mapping[str, Spend],
        in_batches: Mapping[str, Callable[[bytes], Spend]],
    ) -> None:
        """`floors` holds, by port, the dearest call so far that passed its worst case."""
        self._worst_cases = {name: port.worst_case for name, port in ports.items()} | dict(in_batches)
        self._floors = floors
        self.untried = ports.keys() - in_batches  # with no reply yet

    def worst_case(self, call: Call) -> Spend:
        return self.raised(call, self._worst_cases[call.port](call.request))

    def raised(self, call: Call, need: Spend) -> Spend:
        """`need`, or what a call on this port has been billed, if that is more."""
        if floor := self._floors.get(call.port):
            return Spend(need.calls, max(need.tokens, floor.tokens), max(need.usd, floor.usd))
        return need

    def total(self, calls: Iterable[Call]) -> Spend:
        return sum(map(self.worst_case, calls), Spend())

    def longest_output(self, call: Call) -> Output:
        """A stand-in as long as the call's reply may be, to price its judges before it exists."""
        tokens = self._worst_cases[call.port](b"").tokens
        return Output("x" * (BYTES_PER_TOKEN * tokens))
