// One row: its outcome, its reasons, its waterfall, and what would change its outcome.
const N_STEPS = 8;
const N_REASONS = 3;
const direction = (steps) => (steps > 0 ? "up" : "down");

function cellList(row, shown) {
  const pairs = shown.map((column) => [element("dt", {}, column.name), element("dd", {}, cellText(column, row))]);
  return element("dl", {}, ...pairs.flat());
}

/** The last step is whatever the others leave, so the steps always add up. */
function waterfall(found, start, end) {
  const steps = found.slice(0, N_STEPS);
  const rest = end - start - steps.reduce((sum, each) => sum + each.steps, 0);
  if (found.length > N_STEPS || Math.abs(rest) > N_STEPS) steps.push({ cause: words.others, steps: rest });
  const edges = [start];
  for (const each of steps) edges.push(edges.at(-1) + each.steps);
  const low = Math.min(...edges);
  const width = Math.max(...edges) - low || 1;

  function line(name, from, to, figure) {
    const bar = element("i", { class: from === to ? "" : direction(to - from) });
    bar.style.left = `${(100 * (Math.min(from, to) - low)) / width}%`;
    bar.style.width = `${(100 * Math.abs(to - from)) / width}%`;
    return element("li", {}, name, element("span", { class: "track" }, bar), element("span", { class: "figure" }, figure));
  }

  return element(
    "ul",
    { class: "bars waterfall" },
    line(element("b", {}, words.average), start, start, stepsText(start, false)),
    ...steps.map((each, i) => line(element("span", {}, each.cause), edges[i], edges[i + 1], stepsText(each.steps))),
    line(element("b", {}, words.thisRow), edges.at(-1), edges.at(-1), stepsText(end, false)),
  );
}

function explanation(row) {
  const found = reasonsOf(row);
  if (!found) return [element("p", {}, `${words.unexplained} ${data.holds}`)];
  const place = placeOfReasons.get(row);
  const output = reasons.outputs[place];
  const sentences = found.slice(0, N_REASONS).map(({ cause, steps }) => {
    const text = fill(steps > 0 ? words.raises : words.lowers, { cause, what: reasons.moved[output] });
    return element("p", { class: `reason ${direction(steps)}` }, text);
  });
  const caption = element("p", { class: "quiet" }, fill(words.steps, { unit: reasons.units[output] }));
  return [...sentences, caption, waterfall(found, reasons.bases[place], reasons.ends[place])];
}

function changesOf(row) {
  const answer = data.changes[row];
  if (!answer) return [element("p", { class: "quiet" }, `${words.unsearched} ${data.searched}`)];
  return [element("ul", { id: "moves" }, ...answer.moves.map((move) => element("li", {}, move))), element("p", {}, answer.text)];
}

/** The row that the state names, if this report has it. */
function openedRow() {
  const row = /^\d+$/.test(state.get("row")) ? Number(state.get("row")) : allRows.length;
  return row < allRows.length ? row : null;
}

function drawDetail() {
  const dialog = byId("detail");
  const row = openedRow();
  if (row === null) return dialog.close();
  dialog.lastElementChild.replaceChildren(
    element("h2", { id: "detail-name" }, data.names[row]),
    cellList(row, data.columns.filter((column) => !column.own)),
    element("h3", {}, words.reasons),
    ...explanation(row),
    element("h3", {}, words.changes),
    ...changesOf(row),
    element("details", {}, element("summary", {}, words.cells), cellList(row, data.columns.filter((column) => column.own))),
  );
  if (!dialog.open) dialog.showModal();
}

byId("detail").addEventListener("close", () => {
  if (openedRow() !== null && !byId("detail").open) state.set({ row: "" });
});

