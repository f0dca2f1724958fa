// The list of samples with its search and filters, and the breakdown that feeds it.

const PAGE = 25;
const MOST_GROUPS = 30;

function changeOf({ scores }, arm) {
  return arm && scores[0] != null && scores[arm] != null ? +(scores[arm] - scores[0]).toFixed(9) : null;
}

/** Whether the treatment fails an assertion that the control passes in every trial. */
function newlyFails({ units }, control, treatment) {
  const failed = (target) =>
    units.filter((unit) => unit.target === target).flatMap((unit) => unit.readings.filter(({ result }) => result === "fail"));
  const before = new Set(failed(control).map(({ name }) => name));
  return failed(treatment).some(({ name }) => !before.has(name));
}

function valueIn(sample, column) {
  return Object.hasOwn(sample.columns, column) ? asText(sample.columns[column] ?? UNKNOWN) : UNKNOWN;
}

function searchText(sample) {
  const read = (unit) => [unit.output, unit.error, ...unit.readings.map((reading) => reading.note)];
  const given = [sample.id, sample.input, sample.expected ?? "", ...Object.values(sample.columns)];
  return (sample.text ??= [...given.map(asText), ...sample.units.flatMap(read)].join("\n").toLowerCase());
}

function sampleSections(view, samples) {
  const solo = view.targets.length === 1;
  const state = { arm: solo ? 0 : view.treatment, filter: "All", group: null };
  const arms = () => (solo ? [0] : [0, state.arm]);
  const anyUnit = (sample, test) =>
    sample.units.some((unit) => arms().some((arm) => view.targets[arm] === unit.target) && test(unit));
  const anyReading = (sample, test) => anyUnit(sample, (unit) => unit.readings.some(test));
  const { primary } = view;
  const alone = primary.even != null; // the win rate is the primary, and a target has no score of its own
  const sign = primary.better === "higher" ? 1 : -1;
  const gainOf = (sample) => changeOf(sample, state.arm) && sign * changeOf(sample, state.arm);
  const lead = (sample) => (sample.win_rates?.[state.arm] ?? NaN) - 0.5;
  const filters = {
    All: () => true,
    Lost: (sample) => lead(sample) < 0,
    Won: (sample) => lead(sample) > 0,
    Tied: (sample) => lead(sample) === 0,
    Flipped: (sample) => anyReading(sample, ({ result }) => result === "flip"),
    ...(solo
      ? { Failing: (sample) => anyReading(sample, ({ result }) => result === "fail") }
      : {
          Worse: (sample) => !alone && gainOf(sample) < 0,
          Better: (sample) => !alone && gainOf(sample) > 0,
          Same: (sample) => !alone && gainOf(sample) === 0,
          "Newly failing": (sample) => newlyFails(sample, view.targets[0], view.targets[state.arm]),
        }),
    Missing: (sample) =>
      (view.side_by_side ? isNaN(lead(sample)) : arms().some((arm) => sample.scores[arm] == null)) ||
      anyUnit(sample, (unit) => unit.output == null) ||
      anyReading(sample, ({ result }) => !isObserved(result)),
    Truncated: (sample) => anyUnit(sample, (unit) => unit.status === "truncated"),
    Refused: (sample) => anyUnit(sample, (unit) => unit.status === "refused"),
  };

  const change = (changes) => {
    set(state, changes);
    update();
  };
  const search = set(el("input"), { type: "search", placeholder: "Search inputs, outputs and reasons" });
  set(search, { oninput: () => change({}), ariaLabel: "Search samples" });
  const buttons = Object.keys(filters).map((filter) => set(el("button"), { onclick: () => change({ filter }) }));
  const group = set(el("button"), { onclick: () => change({ group: null }) });
  const more = set(el("button.more", "Show more"), { onclick: () => extend(4 * PAGE)?.focus() });
  const [head, list, status] = [el("div.row.head"), el("div.list"), set(el("p.note"), { role: "status" })];
  const breakdown = breakdownOf(view, samples, (chosen) => {
    change({ group: chosen });
    search.focus();
  });
  const treatment = select("Treatment", view.targets.slice(1), () => {
    change({ arm: treatment.selectedIndex + 1 });
    breakdown?.draw(state.arm);
  });
  treatment.selectedIndex = state.arm - 1;
  let matching = [];

  function update() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = samples.filter(
      (sample) =>
        (!state.group || valueIn(sample, state.group.column) === state.group.value) &&
        words.every((word) => searchText(sample).includes(word)),
    );
    Object.entries(filters).forEach(([name, test], at) => {
      fill(buttons[at], `${name} `, el("small", number(found.filter(test).length)));
      buttons[at].ariaPressed = name === state.filter;
      buttons[at].hidden = name !== state.filter && !samples.some(test);
    });
    const keyed = found.filter(filters[state.filter]).map((sample) => [gainOf(sample) ?? 0, sample]);
    keyed.sort(([a, x], [b, y]) => a - b || lead(x) - lead(y) || sign * (x.scores[state.arm] - y.scores[state.arm]));
    matching = keyed.map(([, sample]) => sample);
    group.hidden = !state.group;
    fill(group, state.group && `${state.group.column}: ${state.group.value.slice(0, 40)} ✕`);
    const names = alone ? [] : [...arms().map((arm) => view.targets[arm]), ...(solo ? [] : ["change"])];
    if (view.side_by_side) names.push("win rate");
    fill(head, el("span", "sample"), el("span.input", "input"), names.map((name) => el("span.number", name)));
    fill(list);
    extend(PAGE);
  }

  /** Add rows, and return the first new one's handle. */
  function extend(size) {
    const rows = matching.slice(list.children.length, list.children.length + size).map(drawRow);
    list.append(...rows);
    more.hidden = list.children.length === matching.length;
    fill(status, matching.length ? `${number(list.children.length)} of ${count(matching.length, "sample")}` : "No sample matches.");
    return rows[0]?.firstChild;
  }

  function drawRow(sample) {
    const delta = changeOf(sample, state.arm);
    const toned = (sign, text) => el(`b.number.${sign < 0 ? "bad" : sign > 0 ? "good" : "quiet"}`, text);
    const summary = el(
      "summary.row",
      el("span.id", sample.id),
      el("span.input", sample.input.slice(0, 200)),
      !alone && arms().map((arm) => el("span.number", valueText(primary, sample.scores[arm]))),
      !solo && !alone && toned(sign * delta, changeText(primary, delta)),
      view.side_by_side && toned(lead(sample), percent(sample.win_rates[state.arm])),
    );
    const row = el("details", summary);
    row.addEventListener("toggle", () => row.append(drawSample(view, sample, arms())), { once: true });
    return row;
  }

  document.addEventListener("keydown", (event) => {
    if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
    const row = event.target.closest(".list > details");
    const next = { j: row ? row.nextSibling : list.firstChild, k: row?.previousSibling }[event.key];
    if (next || event.key === "/") event.preventDefault();
    (event.key === "/" ? search : next?.firstChild)?.focus();
  });

  update();
  breakdown?.draw(state.arm);
  const cut = samples.filter((sample) => sample.cut).length;
  const listing = section(
    "Samples",
    `${solo ? "Worst" : "Worst regression in"} ${primary.name} first. Keys: \`/\` to search, \`j\` and \`k\` to move.`,
    cut > 0 &&
      el("p.notice", `Too large to embed whole: ${count(cut, "sample")}. Search sees only what is here. To see one whole: `,
        el("code", `omk show ${view.name} --sample ID`)),
    el("div.controls", search, view.targets.length > 2 && treatment, el("div.filters", buttons), group),
    el(solo || alone ? "div.samples.solo" : view.side_by_side ? "div.samples.beside" : "div.samples", head, list),
    el("div.controls", status, more),
  );
  listing.className = "wide";
  return [breakdown?.node, set(listing, { id: "samples" })];
}

/** The mean of the primary by the values of a dataset column. `choose` is called with a group to list. */
function breakdownOf(view, samples, choose) {
  const columns = [...new Set(samples.flatMap((sample) => Object.keys(sample.columns)))];
  if (!columns.length || view.primary.even != null) return null;
  const variety = new Map(columns.map((name) => [name, new Set(samples.map((each) => valueIn(each, name))).size]));
  const rank = (name) => (variety.get(name) > 1 ? variety.get(name) : samples.length + 1);
  columns.sort((a, b) => rank(a) - rank(b));
  const [body, picker] = [el("div"), select("Column", columns, () => draw(shownArm))];
  const { primary } = view;
  let shownArm;

  function draw(arm) {
    shownArm = arm;
    const [column, groups] = [columns[picker.selectedIndex], new Map()];
    for (const sample of samples) {
      if (sample.scores[0] == null || sample.scores[arm] == null) continue;
      const value = valueIn(sample, column);
      (groups.get(value) ?? groups.set(value, []).get(value)).push(sample);
    }
    const arms = arm ? [0, arm] : [0];
    const largest = [...groups].sort(([, a], [, b]) => b.length - a.length).slice(0, MOST_GROUPS);
    const found = largest.map(([value, members]) => {
      const means = arms.map((each) => average(members.map((sample) => sample.scores[each])));
      return { value, size: members.length, means, plotted: arm ? means[1] - means[0] : means[0] };
    });
    if (!found.length) return fill(body, el("p.note", "No sample has all its scores."));
    found.sort((a, b) => a.plotted - b.plotted);
    const header = [column, "samples", ...arms.map((each) => view.targets[each]), ...(arm ? ["change"] : [])];
    const rows = found.map((each) => [each.value, number(each.size), ...each.means.map((x) => valueText(primary, x)), changeText(primary, each.plotted)]);
    const scaled = (x) => (primary.unit === "%" ? 100 * x : x);
    const plot = {
      kind: arm ? "effect" : "score",
      columns: [...header.keys()].slice(1),
      values: found.map((each) => [scaled(each.plotted)]),
      scale: arm ? null : primary.range?.map(scaled),
    };
    const note = groups.size > found.length && el("p.note", `The ${found.length} largest of ${number(groups.size)} groups.`);
    fill(body, drawTable({ header, rows }, plot), note);
    body.querySelectorAll("tbody th").forEach((cell, at) => {
      const { value } = found[at];
      fill(cell, set(el("button.link", value.slice(0, 80) || UNKNOWN), { onclick: () => choose({ column, value }) }));
    });
  }

  const note = "These means are not tested, and small groups differ by chance.";
  const node = section("Breakdown", note, body);
  node.firstChild.append(picker);
  return { node, draw };
}
