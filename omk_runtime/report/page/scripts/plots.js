// A change and its interval, drawn beside its figures. `plots.py` has worked out each place, from 0 to 1.

const TONE_SIGNS = { good: "▲", bad: "▼", warn: "◆" };

function placed(selector, from, to) {
  const node = el(`span.${selector}`);
  node.style.left = `${100 * from}%`;
  if (to != null) node.style.width = `${100 * (to - from)}%`;
  return node;
}

function drawMark({ mark, tone }) {
  const parts = mark && [
    mark.bar != null && placed("beyond", 0, mark.bar),
    mark.zero != null && placed("zero", mark.zero),
    placed("interval", mark.low, mark.high),
    mark.low === 0 && mark.zero != null && placed("more.left", 0),
    mark.high === 1 && mark.zero != null && placed("more.right", 1),
    mark.at != null && placed("dot", mark.at),
  ];
  return set(el(`div.track.${tone}`, parts), { ariaHidden: true }); // the cells beside it give the figures
}

/** Every table of changes has the same columns. `before` is left out for a single target. */
function shiftTable({ name, before, after, result = "Result" }, rows) {
  const head = [
    el("th", name),
    !isSolo && el("th.number.before", before),
    el("th.number.after", after),
    el("th.number.change", isSolo ? "Interval" : "Change"),
    el("th.plot", el("div.directions", el("span", "← worse"), el("span", "better →"))),
    el("th.outcome", result),
  ];
  return table(".shifts", head, rows);
}

function shiftRow(name, shift, { result = outcomeText(shift), leads = false } = {}) {
  return el(
    leads ? "tr.primary" : "tr",
    rowHead(name),
    !isSolo && el("td.number.before", shift.control),
    el("td.number.after", shift.value),
    changeCell(shift),
    el("td.plot", drawMark(shift)),
    el("td.outcome", result),
  );
}

function changeCell({ change, interval }) {
  if (isSolo) return el("td.number.change.quiet", interval);
  return el("td.number.change", el("b", change || interval), change && el("small", interval));
}

function outcomeText({ outcome, tone }) {
  const sign = tone in TONE_SIGNS && set(el("span", `${TONE_SIGNS[tone]} `), { ariaHidden: true });
  return outcome && el(`span.${tone}`, sign, capitalised(outcome));
}

function plotKey(shifts) {
  const marks = shifts.map(({ mark }) => mark).filter(Boolean);
  const entry = (drawing, text) => el("span", set(el("span.track", drawing), { ariaHidden: true }), text);
  const line = placed("interval", 0, 1);
  const estimate = `The ${isSolo ? "value" : "change"}, and the interval in which the true one probably lies`;
  const interval = marks.some(({ at }) => at != null)
    ? entry([line, placed("dot", 0.5)], estimate)
    : entry(line, "The true change probably lies in this interval");
  const beyond = isSolo ? "Past its limit" : "Past the margin: the interval should stay out of here";
  const hasBar = marks.some(({ bar }) => bar != null);
  return el("p.key", marks.length > 0 && interval, hasBar && entry(placed("beyond", 0, 1), beyond));
}
