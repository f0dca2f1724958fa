// Marking parts of a text that is already drawn: what a search found, and where two texts differ.

const MOST_CELLS = 4e6;
const MOST_HITS = 500;
const TOKEN = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|[\p{L}\p{N}\p{M}]+|\s+|./gsu;
const LINE = /[^\n]+|\n+/g;

/** Wrap each `[start, end]` of the node's text in a `tag`. The ranges are in order, and do not overlap. */
function markRanges(node, ranges, tag) {
  const walker = document.createTreeWalker(node, NodeFilter.SHOW_TEXT);
  const leaves = [];
  while (walker.nextNode()) leaves.push(walker.currentNode);
  let offset = 0;
  let next = 0;
  for (const leaf of leaves) {
    const [text, pieces] = [leaf.data, new DocumentFragment()];
    let done = 0;
    while (next < ranges.length && ranges[next][0] < offset + text.length) {
      const [start, end] = [Math.max(ranges[next][0] - offset, 0), ranges[next][1] - offset];
      const inside = text.slice(start, end);
      pieces.append(text.slice(done, start), inside.trim() ? el(tag, inside) : inside);
      done = end;
      if (end > text.length) break; // it goes on in the next leaf
      next++;
    }
    pieces.append(text.slice(done));
    if (done) leaf.replaceWith(pieces);
    offset += text.length;
  }
}

const asPattern = (text) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");

/** One pattern for each word of the search. */
function searchPatterns() {
  const words = chosen.search.split(/\s+/).filter(Boolean);
  return words.map((word) => new RegExp(asPattern(word), "iu"));
}

function markHits(node) {
  const sources = searchPatterns().map(({ source }) => source);
  if (!sources.length) return node;
  const hits = [...node.textContent.matchAll(new RegExp(sources.join("|"), "giu"))].slice(0, MOST_HITS);
  markRanges(
    node,
    hits.map((hit) => [hit.index, hit.index + hit[0].length]),
    "mark",
  );
  return node;
}

/** Mark what only one of the two has, unless they share less than `least` of it. Long texts go by lines. */
function markDifferences(before, after, least = 0.4, pieces = TOKEN) {
  const [a, b] = [before, after].map((node) => node.textContent.match(pieces) ?? []);
  const own = unsharedTokens(a, b);
  if (!own) {
    if (pieces === TOKEN) markDifferences(before, after, least, LINE);
    return;
  }
  const words = (tokens) => tokens.filter((token) => token.trim()).length;
  const shared = words(a.filter((_, at) => !own[0].has(at)));
  if (2 * shared < least * (words(a) + words(b))) return;
  markRanges(before, rangesOf(a, own[0]), "del");
  markRanges(after, rangesOf(b, own[1]), "ins");
}

/** The places in each list that their longest common subsequence leaves out; null if they are too long. */
function unsharedTokens(a, b) {
  let start = 0;
  let [n, m] = [a.length, b.length];
  while (start < n && start < m && a[start] === b[start]) start++;
  while (n > start && m > start && a[n - 1] === b[m - 1]) [n, m] = [n - 1, m - 1];
  if ((n - start) * (m - start) > MOST_CELLS) return null;

  const width = m - start + 1;
  const longest = new Uint16Array((n - start + 1) * width);
  const cell = (i, j) => (i - start) * width + j - start;
  for (let i = n - 1; i >= start; i--) {
    for (let j = m - 1; j >= start; j--) {
      const skipping = Math.max(longest[cell(i + 1, j)], longest[cell(i, j + 1)]);
      // A shared space counts for nothing, or spaces would outvote words.
      const taking = a[i] === b[j] ? longest[cell(i + 1, j + 1)] + (a[i].trim() ? 1 : 0) : 0;
      longest[cell(i, j)] = Math.max(skipping, taking);
    }
  }
  const [gone, added] = [new Set(), new Set()];
  for (let i = start, j = start; i < n || j < m;) {
    if (i < n && j < m && a[i] === b[j]) [i, j] = [i + 1, j + 1];
    else if (j === m || (i < n && longest[cell(i + 1, j)] >= longest[cell(i, j + 1)])) gone.add(i++);
    else added.add(j++);
  }
  return [gone, added];
}

/** The tokens at `places`, as ranges of the text. A space between two of them joins them. */
function rangesOf(tokens, places) {
  const ranges = [];
  let offset = 0;
  tokens.forEach((token, at) => {
    const isOwn = token === " " ? places.has(at - 1) && places.has(at + 1) : places.has(at);
    if (isOwn && ranges.at(-1)?.[1] === offset) ranges.at(-1)[1] += token.length;
    else if (isOwn) ranges.push([offset, offset + token.length]);
    offset += token.length;
  });
  return ranges;
}
