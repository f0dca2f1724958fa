// A search for a better prompt: the gain that it saw beside the one that held up, and all that it tried.

function drawGains() {
  const { gains, metric } = report.search;
  if (!gains.length) return null;
  const head = { name: "Measured", before: "Old prompt", after: "New prompt" };
  const rows = gains.map(({ name, meaning, shift }) =>
    shiftRow([el("b", name), el("small", meaning)], shift),
  );
  return section("gains", sentence(`The gain in ${metric}`), null, shiftTable(head, rows));
}

function drawProposals() {
  const { proposals, original, metric, control } = report.search;
  const proposal = ({ number: place, prompt, fate, value, change, is_best: isBest }) => {
    const title = [
      el("b", `Proposal ${place}`),
      el("span.number", value),
      el("span.number", change),
      el("span", isBest ? el("span.tag", "best") : el("span.quiet", sentence(fate))),
    ];
    const node = fold(el("span.proposal", title), () =>
      textPair(["The old prompt", original], [`Proposal ${place}`, prompt]),
    );
    node.addEventListener("toggle", () => foldLongTexts(node));
    return node;
  };
  const about = `On the open rows, where ${metric} is ${control} with the old prompt. Open one to see how it differs.`;
  return section("proposals", "The prompts that were tried", about, proposals.map(proposal));
}
