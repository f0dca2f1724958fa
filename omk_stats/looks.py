"""Reads a run's units in the plan's order, whatever order they come in, with a look after each cluster."""

from collections import defaultdict
from collections.abc import Iterator

from omk_stats import preference
from omk_stats.analysis import Analysis, Stop
from omk_stats.design import Design, Ending, seeded_order
from omk_stats.folding import Folder, lacking
from omk_stats.graph import Analyser
from omk_stats.method import Method
from omk_stats.numbers import fixed, mean, total
from omk_stats.readings import Unit
from omk_stats.records import Record
from omk_stats.scores import LAYERS, Score, Scores, composites, part
from omk_stats.sequence import Wager, horizon, stretch
from omk_stats.tables import Rows


class Standing(Record, frozen=True):
    """Where one treatment's interval lies. Unobserved readings count against each claim."""

    gain: bool  # above the margin; without one, above 0 and at least at the threshold
    loss: bool  # below the margin, or below 0
    short: bool  # below the threshold
    estimate: float  # at best
    critical_open: bool  # some critical margin is still inside its interval, and none is above it
    layer_open: bool  # a layer was below its gate beside a gain, and its interval still holds the gate
    more_faults: bool  # of some kind, than the control


class Look(Record, frozen=True):
    units: int  # compared so far, in the comparison that has the fewest
    unobserved: bool  # whether any reading so far was
    standings: tuple[tuple[Standing, ...], ...]  # for each treatment: by composite, side by side, or both


class _Layer:
    """A treatment's mean in one layer, against the gate. Unobserved readings are at their worst."""

    def __init__(self, gate: float, level: float, planned: int) -> None:
        self.above, self.below = (Wager(sign * stretch(gate), level, planned) for sign in (1, -1))
        self.doubted = False
        self._gate, self._total, self._count = gate, 0.0, 0

    def add(self, values: list[float], gain: bool) -> None:
        if values:
            self.above.add(stretch(mean(values)))
            self.below.add(-stretch(mean(values)))
            self._total, self._count = self._total + total(values), self._count + len(values)
        # The doubt stays: to stop when the mean next wanders over the gate would pass most that lie below it.
        self.doubted |= gain and self._count > 0 and fixed(self._total / self._count, 2) < self._gate


class _Race:
    """One treatment against the control. Upper bounds are lower bounds on the negated differences."""

    def __init__(
        self, method: Method, threshold: float, gate: float | None, level: float, planned: int
    ) -> None:
        def either_side(margin: float) -> tuple[Wager, Wager]:
            return Wager(-margin, level, planned), Wager(margin, level, planned)

        self._gain, self._loss = either_side(method.margin or 0.0)
        if method.margin is None and threshold:
            self._gain = Wager(threshold, level, planned, strictly=False)
        self._short = Wager(-threshold, level, planned)
        self._critical = {name: either_side(margin) for name, margin in method.margins}
        self._layers = {name: _Layer(gate, level, planned) for name in LAYERS} if gate else {}
        self._faults: dict[str, float] = defaultdict(float)
        self.units, self._total = 0, 0.0

    def add(self, control: Scores, treatment: Scores) -> Standing:
        """Take one cluster's scores."""
        if (ends := _differences(control, treatment, None)) is not None:
            worst, best = ends
            self._gain.add(worst)
            self._loss.add(-best)
            self._short.add(-best)
            self.units, self._total = self.units + 1, self._total + best
        for name, (held, broken) in self._critical.items():
            if (ends := _differences(control, treatment, name)) is not None:
                held.add(ends[0])
                broken.add(-ends[1])
        for sign, arm in (-1, control), (1, treatment):
            for kind in [kind for each in arm if each.faults for kind in ("any", *each.faults)]:
                self._faults[kind] += sign / len(arm)
        for name, layer in self._layers.items():
            values = part([each.floor or each for each in treatment], name)
            layer.add([x for x in values if x is not None], self._gain.won)
        critical, doubted = self._critical.values(), [each for each in self._layers.values() if each.doubted]
        return Standing(
            self._gain.won,
            self._loss.won,
            self._short.won,
            self._total / max(self.units, 1),
            not all(held.won for held, _ in critical) and not any(broken.won for _, broken in critical),
            not all(each.above.won for each in doubted) and not any(each.below.won for each in doubted),
            any(excess > 1e-9 for excess in self._faults.values()),
        )


def _differences(control: Scores, treatment: Scores, name: str | None) -> tuple[float, float] | None:
    """At worst and at best for the treatment, in the composite or else in the part `name`."""
    ends = []
    for arm in control, treatment:
        for end in [each.floor or each for each in arm], [each.ceiling or each for each in arm]:
            values = [x for x in (composites(end) if name is None else part(end, name)) if x is not None]
            if not values:
                return None
            ends.append(mean(values))
    old_floor, old_ceiling, new_floor, new_ceiling = ends
    return new_floor - old_ceiling, new_ceiling - old_floor


class Reader:
    """A unit waits here until every block before its own has been read.

    `threshold` is the least gain that matters. `gate` is the least mean of a layer, if that is watched.
    """

    def __init__(
        self, design: Design, method: Method, seed: int, threshold: float, gate: float | None
    ) -> None:
        self.blocks = 0  # read so far
        self.closed = False  # nothing more will be read: the run has stopped, or a call was never made
        self._design, self._analyser, self._folder = design, Analyser(design, method), Folder(design)
        self._order = seeded_order(design, seed)
        self._schemes = {case.id: case.scheme for case in design.cases}
        self._waiting: dict[tuple[str, int], list[Unit]] = {}
        self._cluster: dict[str, list[Score]] = defaultdict(list)
        self._unobserved = False
        level, planned = method.level(len(design.targets) - 1), horizon(design, method) or 0
        races = {None: [False], "alone": [True], "with-composite": [False, True]}[method.side_by_side]
        self._races = {
            name: {beside: _Race(method, threshold, gate, level, planned) for beside in races}
            for name in design.targets[1:]
        }

    def add(self, unit: Unit) -> Rows:
        self._waiting.setdefault((unit.sample, unit.trial), []).append(unit)
        return self._folder.fold(unit, self._folder.layouts[self._schemes[unit.sample]])[0]

    def looks(self) -> Iterator[Look]:
        """Read on as far as the units allow. To stop at a look, set `closed` before taking the next."""
        design, order = self._design, self._order
        while not self.closed and self.blocks < len(order) * design.trials:
            at, trial = divmod(self.blocks, design.trials)
            if len(units := self._waiting.get((order[at].id, trial), ())) < len(design.targets):
                return
            gaps = [
                gap for unit in units for each in unit.readings + unit.preferences if (gap := lacking(each))
            ]
            if any(gap.status == "not-started" for gap in gaps):
                self.closed = True
                return
            self._unobserved |= bool(gaps)
            for unit in self._waiting.pop((order[at].id, trial)):
                self._analyser.add(unit)
                self._cluster[unit.target].append(self._analyser.score(unit))
            self.blocks += 1
            if trial + 1 == design.trials and (
                at + 1 == len(order) or order[at + 1].cluster != order[at].cluster
            ):
                yield self._look()

    def finish(self, ending: Ending) -> Analysis:
        """A completed run is what was read. Any other accounts for every unit, as a fixed run does."""
        samples, planned = self.blocks // self._design.trials, len(self._order)
        if ending == "completed":
            return self._analyser.finish(ending, Stop(samples, planned) if samples < planned else None)
        while self._waiting:
            for unit in self._waiting.popitem()[1]:
                self._analyser.add(unit)
        return self._analyser.finish(ending)

    def _look(self) -> Look:
        def arm(name: str, beside: bool) -> Scores:
            scores = self._cluster[name]
            return [preference.in_place(each, self._design) for each in scores] if beside else scores

        control = self._design.targets[0]
        standings = tuple(
            tuple([race.add(arm(control, beside), arm(name, beside)) for beside, race in races.items()])
            for name, races in self._races.items()
        )
        self._cluster.clear()
        units = min(race.units for races in self._races.values() for race in races.values())
        return Look(units, self._unobserved, standings)
