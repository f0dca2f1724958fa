// What the reader has chosen lives in the address, so a link or a reload brings back the same view.
// It reads `#SECTION&key=value&…`, and leaves out each choice that is as the page starts.

const START = {
  treatment: targets[report.start.target].name,
  metric: report.start.metric,
  show: report.start.show,
  column: null, // with `value`, a slice of the dataset
  value: null,
  classifier: null, // with `expected`, and perhaps `picked` and `by`, a part of a confusion matrix
  expected: null,
  picked: null,
  by: null,
  search: "",
  sample: null,
};
const NO_GROUP = { column: null, value: null, classifier: null, expected: null, picked: null, by: null };

let chosen = readAddress();
const watchers = [];

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(Object.entries(START).map(([key, value]) => [key, given.get(key) ?? value]));
}

function addressOf(choices, sectionId) {
  const changed = Object.entries(choices).filter(([key, value]) => value !== START[key]);
  return "#" + [sectionId, new URLSearchParams(changed).toString()].filter(Boolean).join("&");
}

/** A name that this run lacks, as in a link to another run, falls back to the start. */
function chosenTarget() {
  const place = targets.findIndex(({ name }) => name === chosen.treatment);
  return place > 0 ? place : report.start.target;
}

const chosenMetric = () => metricNamed(chosen.metric) ?? primary;
const shownTargets = () => (isSolo ? [0] : [0, chosenTarget()]);

/** Call `draw` now, and whenever one of these choices changes. */
function watch(keys, draw) {
  watchers.push({ keys, draw });
  draw();
}

function followAddress() {
  const before = chosen;
  chosen = readAddress();
  for (const { keys, draw } of watchers) {
    if (keys.some((key) => before[key] !== chosen[key])) draw();
  }
}

/** Each letter of a search, or each step through the samples, is no stop for the Back button. */
function choose(changes, { replace = false } = {}) {
  const next = { ...chosen, ...changes };
  const isAboutSamples = Object.keys(START).some((key) => key !== "treatment" && next[key] !== START[key]);
  history[replace ? "replaceState" : "pushState"](null, "", addressOf(next, isAboutSamples && "samples"));
  followAddress();
}

function jumpTo(sectionId) {
  const place = document.getElementById(sectionId);
  place?.scrollIntoView();
  place?.querySelector("h2")?.focus({ preventScroll: true });
}

/** A real link, which can be copied or opened in a new tab. A plain click does `act` in its place. */
function link(selector, href, act, ...children) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    act();
  };
  return set(el(`a${selector}`, children), { href, onclick });
}

function sectionLink(sectionId, ...children) {
  return link("", `#${sectionId}`, () => jumpTo(sectionId), children);
}

/** A figure that leads to its samples. Where the page has none, it is only the figure. */
function samplesLink({ target, metric = primary, ...more }, ...children) {
  if (!samples.length) return el("span", children);
  const choices = { ...START, show: "all", treatment: targets[target].name, metric: metric.name, ...more };
  const act = () => {
    choose(choices);
    jumpTo("samples");
  };
  return link("", addressOf(choices, "samples"), act, children);
}

/** Buttons that choose among the treatments, if there are several. */
function treatmentTabs({ replace = false } = {}) {
  if (targets.length < 3) return null;
  const tabs = targets.slice(1).map(({ name }, at) => {
    return button("", targetName(at + 1), () => choose({ treatment: name }, { replace }));
  });
  watch(["treatment"], () => tabs.forEach((tab, at) => (tab.ariaPressed = at + 1 === chosenTarget())));
  return set(el("div.tabs", tabs), { role: "group", ariaLabel: "Treatment" });
}
