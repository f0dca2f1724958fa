// The primary by any column of the dataset that the verdict did not test.

const MOST_GROUPS = 20;

/** The columns that put samples in groups and are no slices already, those with the fewest groups first. */
function groupingColumns() {
  const sliced = new Set(report.slices.flatMap((group) => group.rows.map(({ column }) => column)));
  const values = new Map();
  for (const [column, value] of samples.flatMap((sample) => sample.labels ?? [])) {
    if (!values.has(column)) values.set(column, new Set());
    values.get(column).add(value);
  }
  const groups = (column) => values.get(column).size;
  const filled = (column) => samples.filter(({ labels }) => labels?.some(([name]) => name === column)).length;
  return [...values.keys()]
    .filter((column) => !sliced.has(column) && groups(column) > 1 && groups(column) <= filled(column) / 2)
    .sort((a, b) => groups(a) - groups(b));
}

function drawBreakdown() {
  const columns = groupingColumns();
  if (!columns.length) return null;
  const body = el("div", breakdownTable(columns[0]));
  const what = primary.classifier ? "The share of right labels" : `The mean of ${primary.name}`;
  const about = `${what} in each group, the worst first. Nothing here is tested, and small groups differ by chance.`;
  const node = section("breakdown", "By other columns", about, body);
  const options = columns.map((column) => [column, column]);
  node.firstChild.append(picker("Column", options, (column) => fill(body, breakdownTable(column))));
  return node;
}

function breakdownTable(column) {
  const groups = [...Map.groupBy(samples, (sample) => labelIn(sample, column))];
  const largest = groups.sort(([, a], [, b]) => b.length - a.length).slice(0, MOST_GROUPS);
  const standing = (members) =>
    isSolo ? primary.sign * meanValue(members, 0) : meanGain(members, report.start.target);
  largest.sort(([, a], [, b]) => standing(a) - standing(b));
  const rows = largest.map(([value, members]) => groupRow(column, value, members));
  const names = targets.map((_, place) => el(place ? "th.cell" : "th.number", targetName(place)));
  return [
    scrolling(`By ${column}`, table(".grid", [el("th", column), names], rows)),
    groups.length > largest.length && note(`The ${MOST_GROUPS} largest of ${number(groups.length)} groups.`),
  ];
}

function groupRow(column, value, members) {
  const leading = (target, label) => samplesLink({ target, column, value }, label);
  const mean = (target) => valueText(primary, meanValue(members, target));
  const cells = treatmentPlaces().map((target) => {
    const gain = meanGain(members, target);
    const change = el("b", changeText(primary, gain && primary.sign * gain));
    return el("td.cell", leading(target, mean(target)), " ", change);
  });
  const name = el("b", leading(report.start.target, valueName(value)));
  const size = el("span.size", count(members.length, "sample"));
  return el("tr", rowHead(name, " ", size), el("td.number", mean(0)), cells);
}

function meanValue(members, target) {
  return average(members.map((sample) => valueOf(sample, target, primary)));
}

function meanGain(members, target) {
  return average(members.map((sample) => gainOn(sample, target, primary)));
}
