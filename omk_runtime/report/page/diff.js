// Which words two outputs do not share, by their longest common subsequence.

const MOST_CELLS = 4e6;
const TOKEN = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|[\p{L}\p{N}\p{M}]+|\s+|./gsu;

/** Both texts with their own words marked, or null if they differ over too long a stretch. */
function differences(before, after) {
  const [a, b] = [before, after].map((text) => text.match(TOKEN) ?? []);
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
  for (let i = start, j = start; i < n || j < m; ) {
    if (i < n && j < m && a[i] === b[j]) [i, j] = [i + 1, j + 1];
    else if (j === m || (i < n && longest[cell(i + 1, j)] >= longest[cell(i, j + 1)])) gone.add(i++);
    else added.add(j++);
  }
  return [marked(a, gone, "del"), marked(b, added, "ins")];
}

function marked(tokens, own, tag) {
  const runs = [];
  tokens.forEach((token, at) => {
    const isOwn = token === " " ? own.has(at - 1) && own.has(at + 1) : own.has(at);
    if (runs.at(-1)?.isOwn === isOwn) runs.at(-1).text += token;
    else runs.push({ isOwn, text: token });
  });
  return runs.map(({ isOwn, text }) => (isOwn ? el(tag, text) : text));
}
