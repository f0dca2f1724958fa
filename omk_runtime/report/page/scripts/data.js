// The run, as `overview.py` and `samples.py` wrote it. Targets and metrics are known by their places.

const embedded = (id) => document.getElementById(id).text;

const report = JSON.parse(embedded("overview-data"));
const { targets } = report.setup;
const metrics = report.metrics.map((metric, place) => ({ ...metric, place }));
const [primary] = metrics;
const isSolo = targets.length === 1;
const samples = readSamples();

/** Each is two lines: its row, and its texts. The texts are most of the file, so they wait until needed. */
function readSamples() {
  const lines = embedded("sample-data").split("\n").filter(Boolean);
  return Array.from({ length: lines.length / 2 }, (_, at) =>
    set(JSON.parse(lines[2 * at]), { line: lines[2 * at + 1] }),
  );
}

function textsOf(sample) {
  return (sample.texts ??= JSON.parse(sample.line));
}

let images;

/** A `data:` URL, unless the page had no room for the image. */
function imageOf(digest) {
  images ??= JSON.parse(embedded("image-data"));
  return images[digest];
}

const metricNamed = (name) => metrics.find((metric) => metric.name === name);
const valueOf = (sample, target, metric) => sample.values[target][metric.place];
const labelIn = (sample, column) => sample.labels?.find(([name]) => name === column)?.[1] ?? "";
const picksOf = (sample, classifier) => sample.picks?.find(({ metric }) => metric === classifier);

/** Positive if the treatment did better on the sample than the control, and null if either has no value. */
function gainOn(sample, target, metric) {
  const [before, after] = [valueOf(sample, 0, metric), valueOf(sample, target, metric)];
  return before == null || after == null ? null : metric.sign * (after - before);
}

function targetName(place) {
  const { name, short } = targets[place];
  return set(directed("bdi", short), name === short ? {} : { title: name });
}
