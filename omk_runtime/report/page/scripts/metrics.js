// Every metric's change under the chosen treatment, the primary first.

const ROLES = {
  primary: "The verdict rests first on the primary metric.",
  guardrail: "A guardrail must be shown to hold.",
  watched: "A watched metric must not be shown to fall.",
  gate: "A gate can hold a gain back.",
  shown: "A shown metric decides nothing.",
};

const shiftsOf = (target) => report.treatments.find((each) => each.target === target);

function drawMetrics() {
  if (!metrics.length) return null;
  const body = el("div");
  const [leading, others] = [true, false].map((leads) => metrics.filter((metric) => metric.leads === leads));
  const roles = Object.keys(ROLES).filter((role) => leading.some((metric) => metric.role === role));
  watch(["treatment"], () => {
    const target = chosenTarget();
    const { shifts, note: about } = shiftsOf(target);
    fill(
      body,
      metricTable(leading, target),
      plotKey(leading.map(({ place }) => shifts[place])),
      note([about, ...(isSolo ? [] : roles.map((role) => ROLES[role]))].join(" ")),
      others.length > 0 && fold(count(others.length, "more metric"), () => metricTable(others, target)),
    );
  });
  const node = section(
    "metrics",
    report.search ? "Every metric on the held-out rows" : "Metrics",
    null,
    body,
  );
  node.firstChild.append(treatmentTabs() ?? "");
  return node;
}

function metricTable(listedMetrics, target) {
  const head = { name: "Metric", before: targetName(0), after: targetName(target) };
  const rows = listedMetrics.map((metric) => metricRow(metric, target));
  return shiftTable(head, rows);
}

function metricRow(metric, target) {
  const shift = shiftsOf(target).shifts[metric.place];
  const name = [
    el("b", samplesLink({ target, metric }, directed("bdi", metric.name))),
    " ",
    el("span.tag", metric.role),
    el("small", quoting(metric.meaning)),
  ];
  const hasOwnMargin = !isSolo && shift.mark?.bar != null && metric.role !== "watched";
  const result = [
    outcomeText(shift),
    hasOwnMargin && !shift.outcome.includes("within") && el("small", `Must be ${metric.demand}`),
    !isSolo && metric.role !== "shown" && sampleCounts(metric, target),
  ];
  return shiftRow(name, shift, { result, leads: metric === primary });
}

/** As in "26 samples better, 4 worse". */
function sampleCounts(metric, target) {
  const gains = samples.map((sample) => gainOn(sample, target, metric));
  const better = gains.filter((gain) => gain > 0).length;
  const worse = gains.filter((gain) => gain < 0).length;
  const leading = (show, amount) => samplesLink({ target, metric, show }, `${amount} ${show}`);
  return el(
    "small",
    better > 0 && leading("better", count(better, "sample")),
    better > 0 && worse > 0 && ", ",
    worse > 0 && leading("worse", better ? number(worse) : count(worse, "sample")),
  );
}
