// The view's tables. A plot is one more column, so each mark sits beside its figures.

const MOST_ROWS = 60;
const TONES = { PROGRESS: "good", REGRESSION: "bad", CAUTIOUS: "warn", "NO VERDICT": "warn" };

/** The range that a plot covers, and its ticks. An effect's is centred on 0. */
function axisOf(plot) {
  if (plot.kind === "split") return { low: 0, high: 1, ticks: [] };
  if (plot.scale) {
    const [low, high] = plot.scale;
    return { low, high, ticks: [0, 1, 2, 3, 4].map((n) => low + ((high - low) * n) / 4) };
  }
  const reach = plot.values.flat().reduce((most, x) => Math.max(most, Math.abs(x ?? 0)), 0) || 1;
  const power = 10 ** Math.floor(Math.log10(reach / 2));
  const step = +(power * [1, 2, 2.5, 5, 10].find((each) => 2 * each * power >= reach)).toPrecision(2);
  return { low: -2 * step, high: 2 * step, ticks: [-2, -1, 0, 1, 2].map((n) => n * step) };
}

function mark(kind, axis, from, to, ...children) {
  const share = (value) => (100 * (value - axis.low)) / (axis.high - axis.low);
  const node = el(`span.${kind}`, children);
  node.style.left = `${share(from)}%`;
  if (to != null) node.style.width = `${share(to) - share(from)}%`;
  return node;
}

function marks(plot, axis, row) {
  const values = plot.values[row];
  if (plot.kind === "split") {
    const total = values.reduce((a, b) => a + b, 0);
    let end = 0;
    return ["losses", "ties", "wins"].map(
      (kind, at) => values[at] > 0 && mark(`bar.${kind}`, axis, end, (end += values[at] / total)),
    );
  }
  const [value, low, high] = values;
  const tone = plot.tones?.[row] ?? "plain";
  return [
    axis.ticks.map((tick) => mark(tick ? "grid" : "zero", axis, tick)),
    low != null && mark(`interval.${tone}`, axis, low, high),
    value != null && mark(`dot.${tone}`, axis, value),
  ];
}

function track(...children) {
  const node = el("div.track", children);
  node.setAttribute("aria-hidden", "true"); // the row's cells give the same figures
  return node;
}

/** Whether its last column says how each rule came out, which takes the page's whole width. */
const hasOutcomes = (table) => table.header.at(-1) === "";

/** A table; or with `plot`, its first column, those that the plot names, and the marks. */
function drawTable(table, plot) {
  const rows = table.rows.slice(0, MOST_ROWS);
  const known = (at) => at === plot.columns[0] || hasOutcomes(table) || rows.some((row) => row[at] !== UNKNOWN);
  const columns = plot ? [0, ...plot.columns.filter(known)] : [...rows[0].keys()];
  const aligned = columns.map((at) => (at && !table.prose ? alignment(rows.map((row) => row[at])) : ""));
  const drawn = Boolean(plot?.values.some(([value]) => value != null));
  const axis = drawn && axisOf(plot);
  const label = (tick) => (plot.kind === "effect" && tick > 0 ? "+" : "") + tick;

  const head = el(
    "tr",
    table.header.length > 0 && columns.map((at, n) => el(`th${aligned[n]}`, table.header[at])),
    drawn && el("td.plot", track(axis.ticks.map((tick) => mark("label", axis, tick, null, label(tick))))),
  );
  const body = rows.map((row, index) => {
    const repeated = !table.prose && row[0] === rows[index - 1]?.[0];
    const cells = columns.map((at, n) =>
      n ? el(`td${aligned[n]}`, row[at]) : set(el("th", el(repeated ? "span.unseen" : "span", row[0])), { scope: "row" }),
    );
    const drawing = drawn && el("td.plot", track(marks(plot, axis, index)));
    return el(repeated ? "tr.repeated" : "tr", cells, drawing);
  });
  const node = el(table.prose ? "table.prose" : drawn ? `table.plotted.${plot.kind}-plot` : "table");
  node.classList.toggle("sparse", columns.length <= 3 && plot?.values[0].length === 1);
  node.classList.toggle("ruled", drawn && hasOutcomes(table));
  node.style.setProperty("--columns", columns.length - 1);
  const more = table.rows.length - rows.length;
  return [
    el("div.scroll", fill(node, table.header.length > 0 && el("thead", head), el("tbody", body))),
    more > 0 && el("p.note", `${count(more, "more row")} left out.`),
  ];
}

function section(title, note, ...content) {
  return el("section", el("header", el("h2", title), note && el("p.note", sentence(note))), el("div", content));
}

function sectionsOf(table) {
  if (!table.plots.length) return [section(table.title, table.note, drawTable(table))];
  return table.plots.map((plot) => {
    const node = section(plot.title, [table.note, plot.note].filter(Boolean).join(" "), drawTable(table, plot));
    return set(node, { className: hasOutcomes(table) ? "wide" : "" });
  });
}
