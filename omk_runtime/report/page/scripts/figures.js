// Writing the figures of single samples. Python has written all that the verdict rests on.

const UNKNOWN = "–";

const number = (value) => value.toLocaleString("en-US");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const latency = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(2)} s`);
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

/** Of those that are known. */
function average(values) {
  const known = values.filter((value) => value != null);
  return known.length ? known.reduce((a, b) => a + b) / known.length : null;
}

function listed(words) {
  return new Intl.ListFormat("en-GB").format(words);
}

function valueText({ unit, decimals }, value) {
  if (value == null) return UNKNOWN;
  if (unit === "%") return `${(100 * value).toFixed(1)}%`;
  if (unit === "USD") return `$${value.toLocaleString("en-US", { maximumSignificantDigits: 3 })}`;
  if (unit === "ms") return latency(value);
  return unit === "points" ? value.toFixed(decimals) : number(+value.toFixed(1));
}

/** One sample that passes a check reads better as "pass" than as 100%. */
function sampleValueText(metric, value) {
  const isAllOrNothing = metric.unit === "%" && metric.even == null && (value === 0 || value === 1);
  if (!isAllOrNothing) return valueText(metric, value);
  return metric.is_fault ? ["no", "yes"][value] : ["✗ fail", "✓ pass"][value];
}

function changeText(metric, change) {
  if (change == null) return UNKNOWN;
  const size = valueText(metric, Math.abs(change)).replace("%", " pts");
  return (change < 0 ? "-" : "+") + size;
}

function shellWord(text) {
  return /^[\w./:@%+,=-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`;
}
