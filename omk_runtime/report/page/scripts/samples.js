// The list of samples, with its search, its filters and its keys.

const PAGE = 25;
const LIST_CHOICES = Object.keys(START).filter((key) => key !== "sample");

class SampleList {
  matching = [];
  search = set(el("input"), {
    type: "search",
    placeholder: "Search the samples",
    ariaLabel: "Search the samples",
  });
  metric = picker(
    "Metric",
    metrics.map(({ name }) => [name, name]),
    (metric) => choose({ metric }),
  );
  filters = set(el("div.filters"), { role: "group", ariaLabel: "Show" });
  head = el("tr");
  rows = el("tbody");
  status = set(el("p.note"), { role: "status" });
  more = button("", "Show more", () => this.focusRow(this.rows.children.length));

  constructor() {
    this.search.oninput = () => choose({ search: this.search.value }, { replace: true });
    watch(LIST_CHOICES, () => this.update());
    document.addEventListener("keydown", (event) => this.onKey(event));
  }

  draw() {
    const cut = samples.filter((sample) => sample.cut).length;
    const order = isSolo
      ? "The worst come first."
      : "Those that got worse come first, and then those that got better.";
    return section(
      "samples",
      "Samples",
      `${order} Press \`/\` to search, \`j\` and \`k\` to move, and \`Enter\` to open one.`,
      cut > 0 &&
        el(
          "p.notice",
          `Too large to embed whole: ${count(cut, "sample")}. The search sees only what is here.`,
        ),
      el("div.controls", this.search, this.metric, treatmentTabs()),
      this.filters,
      el("table.list", el("thead", this.head), this.rows),
      el("div.controls.end", this.status, this.more),
    );
  }

  update() {
    const [target, metric, found] = [chosenTarget(), chosenMetric(), foundSamples()];
    const filters = filtersFor(target, metric);
    const show = Object.hasOwn(filters, chosen.show) ? chosen.show : "all";
    this.matching = inOrder(found.filter(filters[show][1]), target, metric);
    this.search.value = chosen.search;
    this.metric.lastChild.value = metric.name;
    this.drawFilters(filters, show, found);
    const values = this.valuedTargets().map((place) => el("th.number", targetName(place)));
    fill(
      this.head,
      el("th.id", "Sample"),
      el("th.input", "Input"),
      values,
      !isSolo && el("th.number", "Change"),
    );
    fill(this.rows);
    this.extendTo(PAGE);
  }

  /** In a side by side, the control has no value of its own. */
  valuedTargets() {
    return chosenMetric().even == null ? shownTargets() : [chosenTarget()];
  }

  drawFilters(filters, show, found) {
    const hadFocus = this.filters.contains(document.activeElement);
    const sizes = Object.fromEntries(
      Object.entries(filters).map(([key, [, test]]) => [key, found.filter(test).length]),
    );
    if (sizes["worse-in-any"] === sizes.worse && show !== "worse-in-any") sizes["worse-in-any"] = 0;
    const buttons = Object.entries(filters)
      .filter(([key]) => sizes[key] || key === show || key === "all")
      .map(([key, [label]]) => {
        const node = button("", [label, " ", el("small", number(sizes[key]))], () => choose({ show: key }));
        return set(node, { ariaPressed: key === show });
      });
    const group = chosenGroup()?.[0];
    const clear =
      group &&
      set(
        button(".group", [sentence(group), " ✕"], () => choose(NO_GROUP)),
        { title: "Remove this filter" },
      );
    fill(this.filters, clear, buttons);
    if (hadFocus) this.filters.querySelector("[aria-pressed=true]").focus();
  }

  extendTo(size) {
    for (const sample of this.matching.slice(this.rows.children.length, size))
      this.rows.append(this.drawRow(sample));
    const [drawn, total] = [this.rows.children.length, this.matching.length];
    this.more.hidden = drawn === total;
    fill(this.status, total ? `${number(drawn)} of ${count(total, "sample")}` : "No sample matches.");
  }

  drawRow(sample) {
    const [target, metric] = [chosenTarget(), chosenMetric()];
    const open = () => choose({ sample: sample.id });
    const address = addressOf({ ...chosen, sample: sample.id }, "samples");
    const value = (place) => {
      const own = valueOf(sample, place, metric);
      return el(
        "td.number",
        own == null && sample.flags[place].includes("missing") ? "missing" : sampleValueText(metric, own),
      );
    };
    const row = el(
      "tr",
      set(el("th.id", link("", address, open, markHits(directed("bdi", sample.id)))), { scope: "row" }),
      el("td.input", markHits(directed("p", sample.input)), hitIn(sample)),
      this.valuedTargets().map(value),
      !isSolo && gainCell(gainOn(sample, target, metric), metric),
    );
    row.addEventListener("click", (event) => event.target.closest("a") || open());
    return row;
  }

  /** It draws as many more rows as that takes. */
  focusRow(place) {
    if (place < 0 || place >= this.matching.length) return;
    this.extendTo(PAGE * Math.ceil((place + 1) / PAGE));
    this.rows.children[place].querySelector("a").focus();
  }

  /** Open the next sample, or with -1 the one before. */
  step(by) {
    const next = this.matching[this.placeOf(chosen.sample) + by];
    if (next) choose({ sample: next.id }, { replace: true });
  }

  placeOf(sampleId) {
    return this.matching.findIndex(({ id }) => id === sampleId);
  }

  onKey(event) {
    if (event.target.matches("[type=search], select") || event.ctrlKey || event.metaKey || event.altKey)
      return;
    const by = { j: 1, k: -1 }[event.key];
    if (by && chosen.sample != null) this.step(by);
    else if (by) this.focusRow((event.target.closest(".list tbody tr")?.sectionRowIndex ?? -1) + by);
    else if (event.key === "/" && chosen.sample == null) this.search.focus();
    else return;
    event.preventDefault();
  }
}

function gainCell(gain, metric) {
  if (!gain) return el("td.number.quiet", gain === 0 ? "same" : UNKNOWN);
  const [tone, word] = gain > 0 ? ["good", "better"] : ["bad", "worse"];
  const isAllOrNothing = metric.unit === "%" && (Math.abs(gain) === 1 || metric.even != null);
  return el(
    `td.number.${tone}`,
    `${TONE_SIGNS[tone]} `,
    isAllOrNothing ? word : changeText(metric, metric.sign * gain),
  );
}

/** The words around the search's first hit, if the row does not show it already. */
function hitIn(sample) {
  const unseen = searchPatterns().find(
    (word) => !word.test(sample.id) && !word.test(sample.input.slice(0, 60)),
  );
  if (!unseen) return null;
  const text = cachedSearchedText(sample);
  const start = Math.max(text.search(unseen) - 25, 0);
  return markHits(directed("p.hit", "…", text.slice(start, start + 160).replace(/\s+/g, " ")));
}
