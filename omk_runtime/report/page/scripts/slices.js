// Where it changed: the slices that the verdict tested, for all the treatments at once.

const treatmentPlaces = () => targets.map((_, place) => place).slice(1);
const valueName = (value) => (value ? directed("bdi", value) : el("i", "empty"));

function drawSlices() {
  return report.slices.map((group, at) => {
    const [title, about] = group.of_classes
      ? [
          `Recall of each label, in ${group.metric}`,
          "Of the samples that should get a label, the share that did.",
        ]
      : [`${group.metric} in each slice`, "A gain overall can hide a loss in one part of the dataset."];
    const content = targets.length > 2 ? scrolling(title, sliceGrid(group)) : sliceTable(group);
    return section(`slices-${at}`, sentence(title), `${about} ${group.note}`, content);
  });
}

function sliceLink(group, row, target, ...children) {
  const choices = group.of_classes
    ? { classifier: row.column, expected: row.value }
    : { column: row.column, value: row.value };
  return samplesLink({ target, metric: metricNamed(group.metric), ...choices }, children);
}

function sliceName(group, row) {
  const column = !group.of_classes && el("span.quiet", directed("bdi", row.column), ": ");
  const name = sliceLink(group, row, report.start.target, column, el("b", valueName(row.value)));
  return [name, " ", el("span.size", `${row.units} ${group.unit}`)];
}

function sliceTable(group) {
  const head = { name: group.of_classes ? "Label" : "Slice", before: targetName(0), after: targetName(1) };
  const rows = group.rows.map((row) => shiftRow(sliceName(group, row), row.shifts[0]));
  return shiftTable(head, rows);
}

/** A column for each treatment. */
function sliceGrid(group) {
  const head = [el("th", group.of_classes ? "Label" : "Slice"), el("th.number", targetName(0))];
  const cell = (row, shift, target) => {
    const change = el(`b.${shift.tone}`, TONE_SIGNS[shift.tone], " ", shift.change || shift.interval);
    const node = el("td.cell", sliceLink(group, row, target, shift.value), " ", change, drawMark(shift));
    return set(node, { title: [shift.interval, shift.outcome].filter(Boolean).join(": ") });
  };
  const rows = group.rows.map((row) => {
    const cells = row.shifts.map((shift, at) => cell(row, shift, at + 1));
    return el("tr", rowHead(sliceName(group, row)), el("td.number", row.shifts[0].control), cells);
  });
  return table(".grid", [head, treatmentPlaces().map((place) => el("th.cell", targetName(place)))], rows);
}
