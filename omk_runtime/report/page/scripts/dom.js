"use strict";
// Building the page. A string only ever becomes a text node, so no user's text can be markup.

const CONTROL_CHARACTERS = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const RIGHT_TO_LEFT = "\\p{sc=Arabic}\\p{sc=Hebrew}\\p{sc=Syriac}\\p{sc=Thaana}\\p{sc=Nko}";
const RIGHT_TO_LEFT_PHRASE = new RegExp(`([${RIGHT_TO_LEFT}]+(?: [${RIGHT_TO_LEFT}]+)*)`, "u");

/** Spell out the characters that would hide or reorder text. */
function printable(text) {
  const spelled = (found) => "\\u" + found.charCodeAt(0).toString(16).padStart(4, "0");
  return text.replaceAll("\r\n", "\n").replace(CONTROL_CHARACTERS, spelled);
}

/** `el("td.number", "4.20")`. Children may be nested lists. Empty texts, null and false are left out. */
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
    else if (child || child === 0) node.append(printable(String(child)));
  }
  return node;
}

const set = Object.assign;

/** The direction of most of a text's words. A browser goes by the first, which may be a Latin name. */
function directionOf(text) {
  const start = text.slice(0, 2000);
  if (!RIGHT_TO_LEFT_PHRASE.test(start)) return "ltr";
  const words = start.match(/[\p{L}\p{M}]+/gu) ?? [];
  return 2 * words.filter((word) => RIGHT_TO_LEFT_PHRASE.test(word)).length >= words.length ? "rtl" : "ltr";
}

/** As `el`, for a user's text, which keeps its own direction and does not disturb that of its neighbours. */
function directed(selector, ...children) {
  const node = el(selector, children);
  return set(node, { dir: directionOf(node.textContent) });
}

/** One of omk's sentences. `backticks` set off code, and it may quote a name in any script. */
function sentence(text) {
  const isolated = (part) =>
    part.split(RIGHT_TO_LEFT_PHRASE).map((each, at) => (at % 2 ? el("bdi", each) : each));
  return text.split("`").map((part, at) => (at % 2 ? el("code", part) : isolated(part)));
}

/** A line that is a user's, or that “quotes” one. Their words keep their own direction. */
function quoting(text) {
  const parts = text.split(/(?<=“)([^“”]*)(?=”)/);
  return parts.length > 1
    ? parts.map((part, at) => (at % 2 ? directed("bdi", part) : part))
    : directed("bdi", text);
}

const note = (text) => text && el("p.note", sentence(text));
const button = (selector, label, onclick) => set(el(`button${selector}`, label), { type: "button", onclick });
const rowHead = (...children) => set(el("th", children), { scope: "row" });

/** A native list of `[value, label]`, with its visible label. */
function picker(label, options, onchange) {
  const control = el(
    "select",
    options.map(([value, text]) => set(el("option", text), { value })),
  );
  control.onchange = () => onchange(control.value);
  return el("label.picker", el("span", label), control);
}

function table(selector, head, rows) {
  return el(`table${selector}`, head && el("thead", el("tr", head)), el("tbody", rows));
}

/** What is wider than a phone scrolls by itself, and by keyboard too. */
function scrolling(label, content) {
  return set(el("div.scroll", content), { tabIndex: 0, role: "group", ariaLabel: label });
}

function section(id, title, about, ...content) {
  const heading = set(el("h2", title), { tabIndex: -1 });
  return set(el("section", el("header", heading, note(about)), content), { id });
}

/** `draw` gives the content, and is called when the reader first opens it. */
function fold(title, draw) {
  const node = el("details", el("summary", title));
  node.addEventListener("toggle", () => node.append(el("div", draw())), { once: true });
  return node;
}
