// Which samples the list holds, and in what order.

const hasFlag = (flag) => (sample) => shownTargets().some((target) => sample.flags[target].includes(flag));

/** By the value of `show` in the address: a label, and a test of a sample. */
function filtersFor(target, metric) {
  const gain = (sample) => gainOn(sample, target, metric);
  const [worse, better, same] = metric.even == null ? ["Worse", "Better", "Same"] : ["Lost", "Won", "Tied"];
  const isWorseInAny = (sample) =>
    Object.keys(sample.values[target]).some(
      (at) => metrics[at].role !== "shown" && gainOn(sample, target, metrics[at]) < 0,
    );
  const compared = {
    worse: [worse, (sample) => gain(sample) < 0],
    better: [better, (sample) => gain(sample) > 0],
    same: [same, (sample) => gain(sample) === 0],
    "worse-in-any": ["Worse in any metric", isWorseInAny],
  };
  return {
    all: ["All", () => true],
    ...(isSolo ? {} : compared),
    failing: ["Fails a check", (sample) => sample.flags[target].includes("fail")],
    missing: ["Missing evidence", hasFlag("missing")],
    disputed: ["Judges disagree", hasFlag("disputed")],
    flipped: ["Flips with the order", hasFlag("flip")],
    truncated: ["Cut off", hasFlag("truncated")],
    refused: ["Refused", hasFlag("refused")],
  };
}

/** The slice or the part of a confusion matrix that is chosen, as a label and a test; or else null. */
function chosenGroup() {
  const { column, value, classifier, expected, picked, by } = chosen;
  if (column != null) {
    const tested = report.slices.filter((group) => !group.of_classes).flatMap((group) => group.rows);
    const slice = tested.find((row) => row.column === column && row.value === value);
    const test = (sample) =>
      slice ? sample.slices?.includes(slice.place) : labelIn(sample, column) === value;
    return [`${column}: ${value || "empty"}`, test];
  }
  if (classifier == null) return null;
  const target = targets.findIndex(({ name }) => name === by);
  const test = (sample) => {
    const picks = picksOf(sample, classifier);
    return picks?.expected === expected && (picked == null || picks.picked[target]?.includes(picked));
  };
  return [
    picked == null ? `Should be ${expected}` : `Should be ${expected}, and ${by} picked ${picked}`,
    test,
  ];
}

/** What opening the sample would show, but for the system prompts, which are the same in every sample. */
function searchedText(sample) {
  const texts = textsOf(sample);
  const ofStep = ({ text, tool, input, attachments = [], passages = [] }) => [
    tool,
    input,
    text,
    attachments.map(({ name }) => name),
    passages.map((passage) => [passage.id, passage.text]),
  ];
  const ofTrial = ({ steps = [], checks = [], problem }) => [
    steps.map(ofStep),
    problem,
    checks.map(({ reason }) => reason),
  ];
  const shown = shownTargets();
  const called = shown.filter((target) => targets[target].is_called);
  const prompts = new Set((called.length ? called : [0]).map((target) => sentTo(texts, target)));
  const parts = [
    sample.id,
    texts.fields?.map(([, value]) => value),
    [...prompts].map((steps) => steps.map(ofStep)),
    shown.map((target) => texts.replies[target].map(ofTrial)),
  ];
  return parts.flat(Infinity).filter(Boolean).join("\n");
}

function cachedSearchedText(sample) {
  return ((sample.searched ??= [])[chosenTarget()] ??= searchedText(sample));
}

/** The samples in the chosen group that hold every word of the search. */
function foundSamples() {
  const [patterns, inGroup] = [searchPatterns(), chosenGroup()?.[1] ?? (() => true)];
  return samples.filter(
    (sample) => inGroup(sample) && patterns.every((word) => word.test(cachedSearchedText(sample))),
  );
}

/** Those that got worse, then those that got better, the greatest changes first. Among equals, the worst value. */
function inOrder(found, target, metric) {
  const keyed = found.map((sample) => {
    const gain = gainOn(sample, target, metric) ?? 0;
    const rank = gain < 0 ? 0 : gain > 0 ? 1 : 2;
    return {
      sample,
      rank,
      size: Math.abs(gain),
      value: metric.sign * (valueOf(sample, target, metric) ?? 0),
    };
  });
  return keyed
    .sort((a, b) => a.rank - b.rank || b.size - a.size || a.value - b.value)
    .map(({ sample }) => sample);
}
