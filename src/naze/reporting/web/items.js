// The filters of a report on images or texts.
const PAGE = 48;
const items = [...byId("items").children].map((node) => ({ node, text: fold(node.textContent) }));
const shownItems = () => Number(state.get("shown")) || PAGE;

function drawItems() {
  const terms = fold(state.get("search")).split(/\s+/);
  let found = 0;
  for (const { node, text } of items) {
    const isChosen = ["decision", "wrong"].every((name) => ["", node.dataset[name]].includes(state.get(name)));
    const matches = isChosen && terms.every((term) => text.includes(term));
    if (matches) found += 1;
    node.hidden = !matches || found > shownItems();
  }
  byId("count").textContent = fill(byId("count").dataset.text, { shown: Math.min(found, shownItems()), found });
  byId("more").hidden = found <= shownItems();
}

byId("more").addEventListener("click", () => state.set({ shown: shownItems() + PAGE }, true));
state.start(["search", "decision", "wrong"], drawItems);

