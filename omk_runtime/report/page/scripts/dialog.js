// The dialog that shows the sample which the address names, and moves along the list.

const SEARCHED = ":is(.text, .reason, .notice, figcaption, code):not(.text *, .unsearched, .unsearched *)";

class SampleDialog {
  shownId = null;
  title = el("h2");
  place = el("span.quiet");
  exact = set(el("input"), { type: "checkbox", onchange: () => this.update() });
  body = set(el("div.sample"), { tabIndex: 0, role: "group", ariaLabel: "The sample's texts" });

  constructor(list) {
    this.list = list;
    const close = () => choose({ sample: null });
    const buttons = [
      button("", "Previous", () => list.step(-1)),
      button("", "Next", () => list.step(1)),
      button("", "Close", close),
    ];
    this.bar = el(
      "div.bar",
      el("div.title", this.title, this.place),
      treatmentTabs({ replace: true }),
      el("label", this.exact, " Exact text"),
      el("div.buttons", buttons),
    );
    this.node = set(el("dialog", this.bar, this.body), { ariaLabel: "Sample" });
    this.node.addEventListener("close", () => {
      if (!this.node.open && chosen.sample != null) close(); // the browser closed it, for Escape
    });
    this.node.addEventListener("click", (event) => {
      if (event.target === this.node) close(); // only the backdrop is the dialog itself
    });
  }

  attach() {
    document.body.append(this.node);
    watch(["sample", "treatment", "search"], () => this.update());
  }

  update() {
    const previousId = this.shownId;
    this.shownId = chosen.sample;
    if (this.shownId != null) {
      this.show();
    } else if (previousId != null) {
      this.node.close();
      this.list.focusRow(this.list.placeOf(previousId));
    }
  }

  show() {
    const sample = samples.find(({ id }) => id === this.shownId);
    const at = this.list.placeOf(this.shownId);
    const asText = this.exact.checked ? exactText : formattedText;
    fill(this.title, "Sample ", directed("bdi", this.shownId));
    fill(this.place, at >= 0 && `${number(at + 1)} of ${number(this.list.matching.length)}`);
    fill(this.body, sample ? drawSample(sample, asText) : el("p.notice", "This run has no such sample."));
    this.body.querySelectorAll(SEARCHED).forEach(markHits);

    const keepsFocus = this.node.open && this.bar.contains(document.activeElement);
    if (!this.node.open) this.node.showModal();
    if (!keepsFocus) this.body.focus();
    this.body.scrollTop = 0;
    foldLongTexts(this.body);
    this.body.querySelector("mark")?.scrollIntoView({ block: "nearest" });
  }
}
