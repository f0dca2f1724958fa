"use strict";
// Building the page, and writing figures. A string only ever becomes a text node.

const UNKNOWN = "–";
const CONTROL = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** Spell out the characters that would hide or reorder text. */
function printable(text) {
  const spelled = (found) => "\\u" + found.charCodeAt(0).toString(16).padStart(4, "0");
  return text.replaceAll("\r\n", "\n").replace(CONTROL, spelled);
}

/** `el("td.number", "4.20")`. Children may be nested lists; null, undefined and false are left out. */
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  return fill(node, children);
}

function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) node.append(child);
    else if (child != null && child !== false) node.append(printable(String(child)));
  }
  return node;
}

const set = Object.assign;

/** A sentence in which `backticks` set off code. */
function sentence(text) {
  return text.split("`").map((part, at) => (at % 2 ? el("code", part) : part));
}

function select(label, options, onchange) {
  const control = set(el("select", options.map((option) => el("option", option))), { onchange });
  control.setAttribute("aria-label", label);
  return control;
}

/** Figures line up on the right, and words on the left. */
function alignment(cells) {
  const isFigure = (cell) => /^(–|unknown|unbounded to \S+|[+\-$]?\d[\d.,e%+-]*( (to|of) \S+| m?s| pts| \(\w+\))?)$/.test(cell);
  return cells.every(isFigure) ? ".number" : "";
}

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
const number = (value) => value.toLocaleString("en-US");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const average = (values) => (values.length ? values.reduce((a, b) => a + b) / values.length : null);
const percent = (share) => (share == null ? UNKNOWN : `${Math.round(100 * share)}%`);
const latency = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(2)} s`);

/** As the other formats write it: an exact half, such as 3.125, goes to the even digit. */
function score(value) {
  if (value == null) return UNKNOWN;
  const half = Math.abs(value * 8) % 2 === 1;
  return (half ? Math.round(value * 50) / 50 : value).toFixed(2);
}

/** A sample's value of a metric, in its own units. */
function valueText({ unit }, value) {
  if (value == null) return UNKNOWN;
  if (unit === "%") return `${+(100 * value).toFixed(1)}%`;
  if (unit === "USD") return `$${+value.toPrecision(3)}`;
  return unit === "ms" ? latency(value) : unit === "points" ? score(value) : number(+value.toFixed(1));
}

function changeText(metric, change) {
  if (change == null) return UNKNOWN;
  const size = valueText(metric, Math.abs(change)).replace("%", " pts");
  return (change > 0 ? "+" : change < 0 ? "-" : "") + size;
}

function shellWord(text) {
  return /^[\w./:@%+,=-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`;
}
