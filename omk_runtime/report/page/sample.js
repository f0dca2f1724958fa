// One sample, opened: the outputs side by side, and all that was read from them.

const RESULTS = {
  pass: ["good", "✓ pass"],
  fail: ["bad", "✗ fail"],
  won: ["good", "✓ won"],
  lost: ["bad", "✗ lost"],
  tie: ["plain", "tie"],
  flip: ["warn", "flip"],
};

function drawSample(view, sample, arms) {
  const command = `omk show ${view.name} --sample ${shellWord(sample.id)}`;
  const fields = [["input", sample.input], ["expected", sample.expected], ...Object.entries(sample.columns)];
  const [left, right] = arms.map((arm) => sample.units.filter((unit) => unit.target === view.targets[arm]));
  const pairs = left.map((unit, trial) => {
    const units = right ? [unit, right[trial]] : [unit];
    const comparable = right && units.every((each) => each.output != null);
    const texts = comparable && differences(unit.output, right[trial].output);
    return [
      el("div.pair", units.map((each, side) => drawOutput(view, each, texts?.[side], left.length > 1))),
      comparable && !texts && el("p.note", "These outputs differ over too long a stretch to mark."),
    ];
  });
  return el(
    "div.sample",
    sample.cut && el("p.notice", "This sample is too large to embed whole. To see all of it: ", el("code", command)),
    el("dl", fields.map(([name, value]) => value != null && [el("dt", name), el("dd", asText(value))])),
    drawAttachments(sample.attachments),
    pairs,
    !sample.cut && el("p.note", el("code", command)),
  );
}

function drawOutput(view, unit, markedText, severalTrials) {
  const facts = [
    severalTrials && `trial ${unit.trial}`,
    unit.status !== "finished" && unit.status,
    unit.latency_ms != null && latency(unit.latency_ms),
    unit.cost_usd != null && `$${+unit.cost_usd.toPrecision(3)} (${unit.cost_basis})`,
    unit.reused && "reused",
    unit.win_rate != null && `win rate ${percent(unit.win_rate)}`,
  ];
  return el(
    "article",
    el("h3", el("span", unit.target), el("small", facts.filter(Boolean).join(" · ")), unit.score != null && view.primary.even == null && el("b", valueText(view.primary, unit.score))),
    unit.conversation.slice(0, -1).map(drawMessage),
    unit.conversation.length > 0 && el("small", "last reply"),
    unit.output == null
      ? el("p.notice", `No output: ${unit.error || unit.status}`)
      : el("pre.output", unit.output ? markedText || unit.output : el("i", "empty")),
    el("ul.readings", unit.readings.map(drawReading)),
    unit.retrieved && folded(`Retrieved: ${count(unit.retrieved.length, "passage")}`, unit.retrieved.map(drawPassage)),
    unit.trace && drawTrace(unit.trace),
    folded(count(unit.attempts.length, "attempt"), unit.attempts.map(drawAttempt)),
  );
}

function drawMessage({ role, content, attachments }, at) {
  const [label, box] = role === "user" ? ["user", "pre.output.said"] : [`reply ${at / 2 + 1}`, "pre.output"];
  return [el("small", label), el(box, content), drawAttachments(attachments)];
}

let images; // by digest, parsed when a sample first needs one

function drawAttachments(attachments = []) {
  const figures = attachments.map(({ name, digest }) => {
    images ??= JSON.parse(document.getElementById("image-data").text);
    const image = digest in images && set(el("img"), { src: images[digest], alt: name });
    return el("figure.attachment", image, el("figcaption", name));
  });
  return figures.length > 0 && el("div", figures);
}

function isObserved(result) {
  return result in RESULTS || /^-?\d/.test(result);
}

function drawReading({ name, result, note, judge }) {
  const [tone, text] = RESULTS[result] ??
    (isObserved(result) ? ["plain", judge ? `${result} of 5` : result] : ["warn", result]);
  const what = judge ? [name, el("small", ` ${judge}`)] : el("code", name);
  return el("li", el(`b.${tone}`, text), el("div", what, note && el("p.note", note)));
}

function drawPassage({ id, text }) {
  return el("li", id && el("code", id), text && el("pre", text));
}

function drawTrace({ turns = [], tool_calls: calls = [] }) {
  const call = ({ tool, input, output, success = true }) =>
    el("li", el("code", tool), !success && " failed", el("pre", `${asText(input ?? "")}\n→ ${asText(output ?? "")}`));
  const turn = ({ role, content }) => el("li", role, el("pre", content));
  return [
    folded(`Trace: ${count(calls.length, "tool call")}`, calls.map(call)),
    folded(`Trace: ${count(turns.length, "turn")}`, turns.map(turn)),
  ];
}

function drawAttempt({ party, outcome, text, latency_ms: ms, reused }) {
  const facts = [party, outcome, ms != null && latency(ms), reused && "reused"];
  return el("li", facts.filter(Boolean).join(" · "), text && el("pre", text));
}

function folded(title, items) {
  return items.length > 0 && el("details.fold", el("summary", title), el("ol", items));
}
