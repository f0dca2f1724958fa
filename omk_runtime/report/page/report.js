// The page, from the conclusion down to the evidence.

function drawVerdict(view) {
  const part = (title, lines) =>
    lines.length > 0 && el("div", el("h2", title), lines.map((line) => el("p", sentence(line))));
  return el(
    "header.verdict",
    el(`h1.${TONES[view.label] ?? "plain"}`, view.label),
    view.alerts.map((line) => el("p.meaning", sentence(line))),
    el("p.meaning", view.headline),
    el(
      "div.parts",
      part("Good to know", view.remarks),
      part("Next", [view.next_step].filter(Boolean)),
    ),
  );
}

function drawBar(view, samples) {
  const dark = () => getComputedStyle(document.documentElement).colorScheme === "dark";
  const flip = () => (document.documentElement.dataset.theme = dark() ? "light" : "dark");
  return el(
    "nav",
    el("b", "omk"),
    el("span", `${view.created.slice(0, 16).replace("T", " ")} UTC`),
    set(el("a", count(samples.length, "sample")), { href: "#samples" }),
    set(el("button.link", "Theme"), { onclick: flip }),
  );
}

function drawReport() {
  const [view, samples] = ["view-data", "sample-data"].map((id) => JSON.parse(document.getElementById(id).text));
  document.body.append(
    drawBar(view, samples),
    el(
      "main",
      drawVerdict(view),
      view.tables.filter((table) => !table.prose).map(sectionsOf),
      sampleSections(view, samples),
      view.tables.filter((table) => table.prose).map(sectionsOf),
      section("This run", null, [...view.notes, view.verify].map((line) => el("p", sentence(line)))),
    ),
  );
}

drawReport();
