// The first screen: what was asked, and what was decided.

const VERDICTS = {
  PROGRESS: ["good", "The change passes"],
  REGRESSION: ["bad", "Something got worse, or breaks a limit"],
  CAUTIOUS: ["warn", "A doubt remains"],
  NOISE: ["plain", "No gain was shown"],
  UNDERPOWERED: ["plain", "Too few samples to tell"],
  SOLO: [report.verdict.passed ? "good" : "bad", "One target, held against its limits"],
  "NO VERDICT": ["warn", "This run decides nothing"],
  "QUICK TRY": ["plain", "Figures only, with no verdict"],
  "NOT CONFIRMED": ["warn", "A search for a better prompt"],
  "NOTHING FOUND": ["plain", "A search for a better prompt"],
};
const OWN_WORDS = new Set(
  "and best but by for from in is it no not now of on run shown the to with".split(" "),
);
const EXCERPT = 110; // characters

function badge(label) {
  return label && el(`span.badge.${VERDICTS[label]?.[0] ?? "plain"}`, label);
}

function drawVerdict() {
  const { label, headline, alerts, next_step: step } = report.verdict;
  return el(
    "div.verdict",
    alerts.map((line) => el("p.notice.alert", sentence(line))),
    el("p.label", badge(label), VERDICTS[label]?.[1]),
    el("h1", withNamesSetOff(headline)),
    step && el("p.next", el("b", "Next: "), sentence(step)),
    label === "REGRESSION" && samples.length > 0 && el("p.next", sectionLink("samples", "See the samples")),
    label === "NO VERDICT" && drawRemarks(),
  );
}

/** Names such as `brief` and `short` would otherwise read as part of the sentence. */
function withNamesSetOff(text) {
  const names = [...targets, ...metrics]
    .map(({ name }) => name)
    .filter((name) => name.length > 1 && !OWN_WORDS.has(name));
  const anyName =
    names
      .sort((a, b) => b.length - a.length)
      .map(asPattern)
      .join("|") || "(?!)";
  const parts = text.split(new RegExp(`(?<=^| )(${anyName})(?=[:,.]?(?: |$))`, "u"));
  return parts.map((part, at) => (at % 2 ? directed("bdi.name", part) : sentence(part)));
}

function drawRemarks() {
  const { remarks } = report.verdict;
  return (
    remarks.length > 0 &&
    el(
      "ul.remarks",
      remarks.map((line) => el("li", sentence(line))),
    )
  );
}

function questionText() {
  if (report.search) return ["Is there a better system prompt for ", targetName(0), "?"];
  if (isSolo) return ["How does ", targetName(0), " do?"];
  const candidates = targets.length > 2 ? `one of ${targets.length - 1} treatments` : targetName(1);
  return ["Should ", candidates, " replace ", targetName(0), "?"];
}

function drawSetup() {
  const { suite, dataset, extent, judges, differing } = report.setup;
  const entry = (term, ...content) => el("div", el("dt", term), el("dd", content));
  const shared = Object.entries(targets[0].facts).filter(
    ([key]) => !differing.includes(key) && isIdentity(key),
  );
  const keys = differing.some((key) => !isDigest(key))
    ? differing.filter((key) => !isDigest(key))
    : differing;
  const target = (place) =>
    el("p.target", el("b", targetName(place)), " ", differencesOf(place, keys.slice(0, 2)));
  return el(
    "div.setup",
    el("h2", questionText()),
    el(
      "dl",
      entry("Data", directed("bdi", dataset ?? ""), dataset && ", ", extent),
      suite && entry("Suite", directed("bdi", suite)),
      shared.map(([key, value]) => entry(capitalised(key), value)),
      judges.length > 0 && entry("Judged by", listed(judges)),
      !isSolo && entry("Control", target(0)),
      !isSolo &&
        entry(
          targets.length > 2 ? "Treatments" : "Treatment",
          targets.slice(1).map((_, at) => target(at + 1)),
        ),
      !isSolo &&
        entry("Differ in", keys.length ? sectionLink("targets", listed(keys)) : "nothing that omk can see"),
    ),
  );
}

const isIdentity = (key) => ["model", "function", "command", "address"].includes(key);
const isDigest = (key) => key.startsWith("digest");

/** The target's own value of each fact, from a little before it parts from the others'. */
function differencesOf(place, keys) {
  const own = keys.map((key) => {
    const texts = targets.map(({ facts }) => (facts[key] ?? "").replace(/\s+/g, " ").trim());
    const [text, other] = [texts[place], place ? texts[0] : (texts.find((each) => each !== texts[0]) ?? "")];
    let parting = 0;
    while (parting < text.length && text[parting] === other[parting]) parting++;
    const isBuried = parting > EXCERPT / 3;
    const start = isBuried ? text.lastIndexOf(" ", parting - 10) + 1 : 0;
    return (start ? "…" : "") + text.slice(start, start + EXCERPT) + (text[start + EXCERPT] ? "…" : "");
  });
  return directed("span.quiet", own.filter(Boolean).join(" · "));
}
