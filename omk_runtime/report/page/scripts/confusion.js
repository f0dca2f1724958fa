// What each classifier takes for what. Every count leads to its samples.

const MOST_LABELS = 12; // with more, a matrix is too wide to read
const MOST_MISTAKES = 15;
const NO_LABEL = "(no label)";

function drawConfusions() {
  return report.confusions.map(({ metric, matrices }, at) => {
    const counts = matrices.map((matrix) =>
      Object.entries(matrix).flatMap(([expected, row]) =>
        Object.entries(row).map(([picked, size]) => ({ expected, picked, size })),
      ),
    );
    const expected = [...new Set(counts.flat().map((each) => each.expected))].sort();
    const picked = [...new Set([...expected, ...counts.flat().map((each) => each.picked)])];
    picked.sort((a, b) => (a === NO_LABEL) - (b === NO_LABEL));
    const isWide = picked.length > MOST_LABELS;
    const figures = counts.map((own, target) => {
      const leading = (cell) => cellLink(metric, target, cell);
      const drawn = isWide ? mistakeTable(own, leading) : matrixTable(own, expected, picked, leading);
      return el(
        "div",
        el("h3", targetName(target)),
        scrolling(`The picks of ${targets[target].name}`, drawn),
      );
    });
    const about = isWide
      ? "Each target's commonest mistakes."
      : "A row is the right label, and a column is what the target picked. All that is off the diagonal is a mistake.";
    return section(
      `confusion-${at}`,
      sentence(`Confusion matrix, for ${metric}`),
      about,
      el("div.matrices", figures),
    );
  });
}

function cellLink(classifier, target, { expected, picked, size }) {
  const choices = { classifier, expected, picked, by: targets[target].name };
  const node = samplesLink(
    { target: target || report.start.target, metric: metricNamed(classifier), ...choices },
    number(size),
  );
  return set(node, { title: `${expected}, taken for ${picked}` });
}

function matrixTable(counts, expectedLabels, pickedLabels, leading) {
  const rows = expectedLabels.map((expected) => {
    const own = counts.filter((each) => each.expected === expected);
    const total = own.reduce((sum, { size }) => sum + size, 0);
    const cells = pickedLabels.map((picked) => {
      const found = own.find((each) => each.picked === picked);
      if (!found) return el("td.none", "0");
      const cell = el(picked === expected ? "td.right" : "td.wrong", leading(found));
      cell.style.setProperty("--share", `${Math.round(8 + (32 * found.size) / total)}%`);
      return cell;
    });
    return el("tr", rowHead(directed("bdi", expected)), cells);
  });
  return table(
    ".matrix",
    [el("th", "Right label"), pickedLabels.map((label) => el("th", directed("bdi", label)))],
    rows,
  );
}

function mistakeTable(counts, leading) {
  const mistakes = counts
    .filter(({ expected, picked }) => expected !== picked)
    .sort((a, b) => b.size - a.size);
  const rows = mistakes.slice(0, MOST_MISTAKES).map((each) => {
    return el(
      "tr",
      rowHead(valueName(each.expected)),
      el("td", valueName(each.picked)),
      el("td.number", leading(each)),
    );
  });
  return table(".plain", [el("th", "Right label"), el("th", "Picked"), el("th.number", "Outputs")], rows);
}
