// A user's text on the page: as it was written or as Markdown, and folded if it is long.

const LONGEST_FORMATTED = 200_000;

function exactText(text) {
  const isData = /^\s*[[{]/.test(text) && /[\]}]\s*$/.test(text);
  if (isData) return el("div.text.data", text);
  const lines = RIGHT_TO_LEFT_PHRASE.test(text) ? text.split(/(?<=\n)/) : [text];
  return el(
    "div.text",
    lines.map((line) => directed("div.exact", line)),
  );
}

/** JSON is no Markdown, though its strings may look like it. */
function formattedText(text) {
  const isPlain = text.length > LONGEST_FORMATTED || /^\s*(\{|\[\s*[{"\d])/.test(text);
  return isPlain ? exactText(text) : el("div.text.markdown", markdown(text));
}

/** `size` is "short" or "tall". It takes effect once `foldLongTexts` has seen the page. */
function foldable(size, ...content) {
  return el("div.foldable", el(`div.window.${size}`, content));
}

/** Give a button to each text that overflows. One that holds a hit, or a change between targets, starts open. */
function foldLongTexts(root) {
  const windows = [...root.querySelectorAll(".window:not(.measured)")];
  const overflows = windows.map((each) => each.scrollHeight > each.clientHeight + 40);
  windows.forEach((each, at) => {
    each.classList.add("measured");
    if (!overflows[at]) return;
    const show = (isOpen) => {
      each.classList.toggle("folded", !isOpen);
      set(fill(toggle, isOpen ? "Show less" : "Show all"), { ariaExpanded: isOpen });
    };
    const toggle = button(".link", "", () => show(each.classList.contains("folded")));
    each.after(toggle);
    show(each.matches(":has(mark), .changed *"));
  });
}

/** Two versions of a text side by side, with the words that differ marked. */
function textPair([beforeLabel, before], [afterLabel, after]) {
  const texts = [before, after].map((text) => exactText(text ?? ""));
  markDifferences(...texts, 0);
  const side = (label, text) => {
    return el(
      "div",
      el("p.role", label),
      el("div.box", text.textContent ? foldable("tall", text) : el("i", "none")),
    );
  };
  return el("div.pair.changed", side(beforeLabel, texts[0]), side(afterLabel, texts[1]));
}
