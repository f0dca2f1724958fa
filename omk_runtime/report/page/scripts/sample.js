// One sample, opened: what each target was sent, what it did, and how that was graded.

const RESULTS = {
  pass: ["good", "✓ pass"],
  fail: ["bad", "✗ fail"],
  won: ["good", "✓ won"],
  lost: ["bad", "✗ lost"],
  flip: ["warn", "flipped"],
  missing: ["warn", "missing"],
};
const SPEAKERS = { system: "System prompt", user: "User", assistant: "Assistant", request: "Request" };

const sentTo = (texts, target) => texts.sent_to?.[target] ?? texts.sent;

/** `asText` draws a message, formatted or exact. */
function drawSample(sample, asText) {
  const [texts, shown] = [textsOf(sample), shownTargets()];
  const command = el("code", `omk show ${report.name} --sample ${shellWord(sample.id)}`);
  const trials = texts.replies[0].map((_, trial) => shown.map((target) => texts.replies[target][trial]));
  return [
    sample.cut &&
      el("p.notice.unsearched", "This sample is too large to embed whole. To see all of it: ", command),
    texts.fields && el("dl.fields", texts.fields.map(drawField)),
    drawSent(texts, shown),
    trials.map((pair, trial) => drawTrial(pair, shown, trials.length > 1 && `trial ${trial + 1}`, asText)),
    !sample.cut && el("p.note.unsearched", "In a terminal: ", command),
  ];
}

function drawField([name, value]) {
  return el("div", el("dt", directed("bdi", name)), el("dd", foldable("short", exactText(value))));
}

/** What both targets were sent alike is drawn once, across the two columns. A prompt is never formatted. */
function drawSent(texts, shown) {
  if (!shown.some((target) => targets[target].is_called)) {
    return el("div.sent", sentColumn("Input. The outputs come from the dataset.", texts.sent));
  }
  const systems = shown.map((target) => {
    const text = targets[target].facts["system prompt"];
    return text ? [{ role: "system", text, isShared: true }] : [];
  });
  const prompts = shown.map((target) => (targets[target].is_called ? sentTo(texts, target) : []));
  const areAlike = (sides) => new Set(sides.map((steps) => JSON.stringify(steps))).size === 1;
  const draw = (sides) => {
    if (areAlike(sides)) return el("div.sent", sentColumn(isSolo ? "Sent" : "Sent to both", sides[0]));
    const columns = sides.map((steps, at) => sentColumn(["Sent to ", targetName(shown[at])], steps));
    markLastTexts(columns);
    return el("div.pair.sent", columns);
  };
  if (areAlike(prompts) && !areAlike(systems)) return [draw(systems), draw(prompts)];
  return draw(prompts.map((steps, at) => [...systems[at], ...steps]));
}

/** A step that every sample shares is left out of the search. */
function sentColumn(label, steps) {
  const drawn = steps.map((step) => {
    const node = drawStep(step, exactText, "short");
    node.classList.toggle("unsearched", Boolean(step.isShared));
    return node;
  });
  return el("div", el("h3.role", label), steps.length ? el("ol.timeline", drawn) : note("No such prompt"));
}

function markLastTexts(columns) {
  const texts = columns.map((column) => [...column.querySelectorAll(".step > .foldable .text")].at(-1));
  if (texts.length === 2 && texts.every(Boolean)) markDifferences(...texts);
}

function drawTrial(pair, shown, label, asText) {
  const columns = pair.map(({ steps = [], checks = [], facts = [], problem, attempts = [] }, side) => {
    const drawn = steps.map((step, at) => {
      return at === steps.length - 1
        ? drawStep({ ...step, role: "output" }, asText, "tall")
        : drawStep(step, asText, "short");
    });
    return el(
      "article",
      el(
        "h3",
        targetName(shown[side]),
        " ",
        el("small.unsearched", [label, ...facts].filter(Boolean).join(" · ")),
      ),
      problem ? el("p.notice", `No output: ${problem}`) : el("ol.timeline", drawn),
      el("div", checks.length > 0 && el("ul.checks", checks.map(drawCheck)), drawAttempts(attempts)),
    );
  });
  markLastTexts(columns);
  return el("div.pair.replies", columns);
}

function drawStep({ role, text = "", attachments = [], tool, input, failed, passages = [] }, asText, size) {
  const step = (kind, label, ...content) => el(`li.step.${kind}`, label && el("p.role", label), content);
  if (role === "note") return step("aside", null, note(text));
  if (role === "retrieved") {
    return step("work", `Retrieved ${count(passages.length, "passage")}`, drawPassages(passages));
  }
  if (role === "call") {
    const label = ["Calls ", el("code", tool), failed && el("b.bad", " failed")];
    const result = text && [el("p.role", "Result"), el("div", foldable("short", exactText(text)))];
    return step("work", label, input && el("div", foldable("short", exactText(input))), result);
  }
  const content = text.trim() ? foldable(size, asText(text)) : !attachments.length && el("i.quiet", "empty");
  if (role === "output") return step("output", "Output", content);
  const label = Object.hasOwn(SPEAKERS, role) ? SPEAKERS[role] : role;
  return step(role === "assistant" ? "reply" : "said", label, content, attachments.map(drawAttachment));
}

function drawAttachment({ name, digest }) {
  const source = imageOf(digest);
  const image = source && set(el("img"), { src: source, alt: `The attached image ${name}` });
  return el("figure.attachment", image, el("figcaption", name, !image && " (attached, and not shown here)"));
}

function drawPassages(passages) {
  const passage = ({ id, text }) =>
    el("li", id && el("code", id), text && foldable("short", exactText(text)));
  return passages.length > 0 && el("ol.passages", passages.map(passage));
}

function drawCheck({ metric, result, asks, reason, judge }) {
  const [tone, label] = RESULTS[result] ?? ["plain", result];
  const what = el("p", el("b", directed("bdi", metric)), " ", asks && el("span.quiet", quoting(asks)));
  const why =
    (reason || judge) && el("p.reason", judge && el("span.quiet", `${judge}: `), reason && quoting(reason));
  return el("li", el(`b.${tone}`, label), el("div", what, why));
}

function drawAttempts(attempts) {
  const attempt = ({ party, outcome, text, latency_ms: ms, reused }) => {
    const facts = [party, outcome, ms != null && latency(ms), reused && "reused"];
    return el("li", el("p.role", facts.filter(Boolean).join(" · ")), text && exactText(text));
  };
  const list = el("ol.attempts", attempts.map(attempt));
  return (
    attempts.length > 0 &&
    el("details.unsearched", el("summary", `${count(attempts.length, "call")} in full`), list)
  );
}
