// The page, from the conclusion down to the evidence.

function drawTopBar() {
  const isDark = () => getComputedStyle(document.documentElement).colorScheme === "dark";
  const flip = () => (document.documentElement.dataset.theme = isDark() ? "light" : "dark");
  const places = {
    samples: samples.length && "Samples",
    targets: "Targets",
    details: report.tables.length && "About this run",
  };
  const links = Object.entries(places).map(([id, label]) => (label ? sectionLink(id, label) : null));
  return el(
    "header.top",
    el("b", "omk"),
    el("span.stamp", sentence(report.stamp.join(" · "))),
    el("nav", links, button(".link", "Light or dark", flip)),
  );
}

function drawPage() {
  const list = samples.length > 0 && new SampleList();
  const remarks = report.verdict.label !== "NO VERDICT" && drawRemarks();
  const changes = [drawMetrics(), remarks && section("remarks", "Good to know", null, remarks)];
  const sections = report.search
    ? [drawGains(), drawTargets(), drawProposals(), changes, drawSlices(), drawConfusions()]
    : [
        drawCandidates(),
        changes,
        drawTradeOff(),
        drawSlices(),
        drawConfusions(),
        drawBreakdown(),
        list && list.draw(),
        drawTargets(),
      ];
  document.body.append(
    drawTopBar(),
    el("main", el("div.opening", drawVerdict(), drawSetup()), sections, drawDetails()),
  );
  foldLongTexts(document.body);

  jumpTo(location.hash.slice(1).split("&")[0]);
  if (list) new SampleDialog(list).attach();
  addEventListener("popstate", followAddress);
}

drawPage();
