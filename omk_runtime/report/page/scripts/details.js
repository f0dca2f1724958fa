// For the reader who wants to check: the targets in full, the remaining tables, and how to verify the run.

function drawTargets() {
  const { differing } = report.setup;
  const body = el("div");
  watch(["treatment"], () => {
    const shown = shownTargets();
    const differs = (key) => new Set(shown.map((place) => targets[place].facts[key])).size > 1;
    const pair = (key) => textPair(...shown.map((place) => [targetName(place), targets[place].facts[key]]));
    const shared = Object.entries(targets[0].facts).filter(([key]) => !differs(key));
    fill(
      body,
      differing.filter(differs).map((key) => [el("h3", sentence(capitalised(key))), pair(key)]),
      shared.length > 0 && [!isSolo && el("h3", "The same for both"), el("dl.fields", shared.map(drawField))],
    );
    if (body.isConnected) foldLongTexts(body);
  });
  const title = isSolo ? "The target" : "What differs between the targets";
  const node = section("targets", report.search ? "The prompt" : title, report.search?.file_note, body);
  node.firstChild.append(treatmentTabs() ?? "");
  return node;
}

function drawDetails() {
  if (!report.tables.length) return null;
  const folds = report.tables.map((each) => {
    const node = fold(sentence(each.title), () => [scrolling(each.title, plainTable(each)), note(each.note)]);
    return set(node, { open: each.title === "Missing evidence" });
  });
  return section("details", "About this run", null, el("div.notes", report.notes.map(note)), folds);
}

function plainTable({ header, rows, prose }) {
  const isFigure = (cell) => /^(–|unknown|unbounded|[+\-$]?\d)/.test(cell) && cell.length < 26;
  const aligned = rows[0].map((_, at) =>
    !prose && at && rows.every((row) => isFigure(row[at])) ? ".number" : "",
  );
  const head = header.length > 0 && header.map((cell, at) => el(`th${aligned[at]}`, cell));
  const cells = (row) => row.map((cell, at) => (at ? el(`td${aligned[at]}`, cell) : rowHead(cell)));
  return table(
    prose ? ".plain.prose" : ".plain",
    head,
    rows.map((row) => el("tr", cells(row))),
  );
}
