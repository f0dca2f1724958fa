// The Markdown that models write. It builds a few kinds of element and sets no attribute from the text, so
// HTML stays text, a link cannot be followed, and an image is never fetched.

const DEEPEST = 6;
const FENCE = /^ {0,3}(`{3,}|~{3,})/;
const HEADING = /^#{1,6} +(?=\S)/;
const RULE = /^ {0,3}(-{3,}|\*{3,}|_{3,}) *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( {0,3})(?:[-*+]|(\d{1,9})[.)]) +(?=\S)/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[ |:-]+$/;

// Every span has a limit, so that a text full of unclosed marks takes no longer than any other.
// A mark inside a word or a sum, as in snake_case or 2*3*4, is no emphasis.
const INLINE = new RegExp(
  [
    /`(?<code>[^`\n]{1,500})`/,
    /(?<image>!)?\[(?<label>[^[\]\n]{0,300})\]\((?<url>[^()\s]{1,2000})\)/,
    /(?<![\w*])\*\*(?<strong>[^\s*](?:.{0,500}?\S)??)\*\*(?![\w*])/,
    /(?<![\p{L}\p{N}*_)])(?<mark>[*_])(?<em>[^\s*_](?:[^*_\n]{0,300}[^\s*_])?)\k<mark>(?![\p{L}\p{N}*_])/u,
    /~~(?<struck>[^~\n]{1,500})~~/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "gu",
);

function markdown(text) {
  return blocks(text.split(/\r?\n/), 0);
}

/** Each reader takes the lines and a place. If its block starts there, it gives the node and the next place. */
function blocks(lines, depth) {
  const readers = depth < DEEPEST ? [readCode, readHeading, readRule, readQuote, readList, readTable] : [];
  const nodes = [];
  for (let at = 0; at < lines.length;) {
    if (!lines[at].trim()) {
      at++;
      continue;
    }
    const found = readers.reduce((block, read) => block || read(lines, at, depth), null);
    const [node, next] = found || readParagraph(lines, at);
    nodes.push(node, "\n"); // which keeps the words of two blocks apart, for a search or a comparison
    at = next;
  }
  return nodes;
}

/** The first place from `start` at which `holds` is false. */
function endOf(lines, start, holds) {
  let at = start;
  while (at < lines.length && holds(lines[at], at)) at++;
  return at;
}

function readParagraph(lines, at) {
  const startsBlock = (line, place) =>
    [FENCE, HEADING, RULE, QUOTE, ITEM].some((pattern) => pattern.test(line)) || startsTable(lines, place);
  const end = endOf(lines, at + 1, (line, place) => line.trim() && !startsBlock(line, place));
  return [directed("p", inline(lines.slice(at, end).join("\n"))), end];
}

function readCode(lines, at) {
  const fence = lines[at].match(FENCE)?.[1];
  if (!fence || lines[at].trim().slice(fence.length).includes("`")) return null;
  const end = endOf(lines, at + 1, (line) => !line.trim().startsWith(fence));
  return [el("pre", lines.slice(at + 1, end).join("\n")), end + 1];
}

/** It is no heading of the page's own, so it stays out of the outline. */
function readHeading(lines, at) {
  return HEADING.test(lines[at]) && [directed("p.heading", inline(lines[at].replace(HEADING, ""))), at + 1];
}

function readRule(lines, at) {
  return RULE.test(lines[at]) && [el("hr"), at + 1];
}

function readQuote(lines, at, depth) {
  const end = endOf(lines, at, (line) => QUOTE.test(line));
  const inner = lines.slice(at, end).map((line) => line.replace(QUOTE, ""));
  return end > at && [directed("blockquote", blocks(inner, depth + 1)), end];
}

/** An item keeps the number that it was written with, since that may be the answer. */
function readList(lines, start, depth) {
  const first = lines[start].match(ITEM);
  if (!first) return null;
  const [indent, isNumbered, items] = [first[1].length, Boolean(first[2]), []];
  let at = start;
  while (at < lines.length) {
    const item = lines[at].match(ITEM);
    if (!item || Boolean(item[2]) !== isNumbered) break;
    const end = endOf(lines, at + 1, (line) => !line.trim() || line.search(/\S/) > indent + 1);
    const rest = lines
      .slice(at + 1, end)
      .map((line) => line.slice(Math.min(item[0].length, line.search(/\S/))));
    const node = el("li", blocks([lines[at].slice(item[0].length), ...rest], depth + 1));
    items.push(isNumbered ? set(node, { value: +item[2] }) : node);
    at = end;
  }
  return [directed(isNumbered ? "ol" : "ul", items), at];
}

function startsTable(lines, at) {
  return lines[at].includes("|") && TABLE_RULE.test(lines[at + 1] ?? "");
}

function readTable(lines, at) {
  if (!startsTable(lines, at)) return null;
  const cells = (line) =>
    line
      .trim()
      .replace(/^\||\|$/g, "")
      .split(/(?<!\\)\|/)
      .map((cell) => cell.trim());
  const row = (line, tag) => cells(line).map((cell) => directed(cell ? tag : "td", inline(cell), " "));
  const end = endOf(lines, at + 2, (line) => line.includes("|"));
  return [
    table(
      "",
      row(lines[at], "th"),
      lines.slice(at + 2, end).map((line) => el("tr", row(line, "td"))),
    ),
    end,
  ];
}

function inline(text) {
  const parts = [];
  let done = 0;
  for (const found of text.matchAll(INLINE)) {
    parts.push(text.slice(done, found.index), span(found.groups));
    done = found.index + found[0].length;
  }
  return [...parts, text.slice(done)];
}

function span({ code, image, label, url, strong, em, struck }) {
  if (code) return el("code", code);
  if (url) return [image ? `[image: ${label}]` : el("u", inline(label)), " ", el("span.url", `(${url})`)];
  if (strong) return el("strong", inline(strong));
  return em ? el("em", inline(em)) : el("s", struck);
}
