// Several treatments: all of them side by side, and what their quality costs.

const LABEL_ROOM = 0.09; // of the plot's height

function drawCandidates() {
  if (targets.length < 3) return null;
  const rows = report.treatments.map(({ target, verdict, shifts }) => {
    const isBest = targets[target].name === report.best;
    const name = [
      el("b", samplesLink({ target }, targetName(target))),
      " ",
      isBest && el("span.tag", "best"),
    ];
    const against = metrics.filter(({ place }) => place && ["bad", "warn"].includes(shifts[place].tone));
    const hint = against.length > 0 && el("small", `See ${listed(against.map((metric) => metric.name))}`);
    return shiftRow(name, shifts[primary.place], { result: [badge(verdict), hint], leads: isBest });
  });
  const head = { name: "Treatment", before: targetName(0), after: "This one", result: "Verdict" };
  return section("treatments", sentence(`Each treatment, on ${primary.name}`), null, shiftTable(head, rows));
}

function drawTradeOff() {
  if (!report.trade_off) return null;
  const { amount, points } = report.trade_off;
  const across = axisFor([0, ...points.map((point) => point.across)], { fromZero: true });
  const up = axisFor(points.map((point) => point.up));
  const spots = points.map((point, target) => ({
    ...point,
    target,
    x: across.place(point.across),
    y: up.place(point.up),
  }));
  const at = (node, x, y) => {
    set(node.style, { left: `${100 * x}%`, bottom: `${100 * y}%` });
    return node;
  };
  const cost = metricNamed(amount) ?? { unit: "" };
  const plot = el(
    "div.scatter",
    up.ticks.map((tick) => at(el("span.level", el("span", valueText(primary, tick))), 0, up.place(tick))),
    across.ticks.map((tick) => at(el("span.tick", valueText(cost, tick)), across.place(tick), 0)),
    spots.map(({ x, y, target }) => at(el(`span.spot.${toneOfTarget(target)}`), x, y)),
    withLabelsApart(spots).map((spot) => at(spotLabel(spot), spot.x, spot.labelY)),
  );
  const corner = primary.sign > 0 ? "top" : "bottom";
  const about = `The height is ${primary.name}, and across is the mean ${amount} of an output. The ${corner} left is best.`;
  return section("trade-off", `Quality against ${amount}`, about, plot);
}

function toneOfTarget(target) {
  return target ? (VERDICTS[shiftsOf(target).verdict]?.[0] ?? "plain") : "control";
}

function spotLabel({ target, x, value, amount }) {
  const name = target ? samplesLink({ target }, targetName(target)) : [targetName(0), " (control)"];
  return el(
    x > 0.6 ? "span.spot-label.leftwards" : "span.spot-label",
    el("b", name),
    " ",
    el("small", `${value}, ${amount}`),
  );
}

/** From the top down, each label moves below any that it would cover. */
function withLabelsApart(spots) {
  const done = [];
  for (const spot of spots.toSorted((a, b) => b.y - a.y)) {
    const above = done.filter((other) => Math.abs(other.x - spot.x) < 0.5);
    done.push({ ...spot, labelY: Math.min(spot.y, ...above.map(({ labelY }) => labelY - LABEL_ROOM)) });
  }
  return done;
}

/** Round ticks that cover the values, and a function from a value to its place between 0 and 1. */
function axisFor(values, { fromZero = false } = {}) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const rough = (most - least || Math.abs(most) || 1) / 3;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((each) => each * power >= rough);
  const [first, last] = [Math.floor(least / step), Math.ceil(most / step)];
  const [low, high] = [fromZero ? 0 : (first - 0.3) * step, (last + 0.2) * step];
  const ticks = Array.from({ length: last - first + 1 }, (_, at) => (first + at) * step);
  return { ticks, place: (value) => (value - low) / (high - low) };
}
