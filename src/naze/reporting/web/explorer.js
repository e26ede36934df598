// The explorer's controls and its table. Only the rows that are shown are in the document.
const PAGE = 15;
const MORE = 100;
const MOST_LISTED_LEVELS = 200;
const shownRows = () => Number(state.get("shown")) || PAGE;
const option = (value, text) => element("option", { value }, text);

/** The outcomes, and any column that is sorted or filtered by. */
function shownColumns() {
  const used = [sorting(), ...(filtersOfSearch() ?? []), ...filtersOfState()].map((each) => each?.column);
  return data.columns.filter((column) => !column.own || used.includes(column));
}

function header(column) {
  const { column: current, sign } = sorting();
  const isDescending = column === current && sign < 0;
  const sort = () => {
    state.set({ sort: (isDescending ? "" : "-") + column.key });
    byId(`sort-${column.key}`).focus();
  };
  const cell = element("th", { scope: "col" }, element("button", { id: `sort-${column.key}`, onclick: sort }, column.name));
  if (column === current) cell.setAttribute("aria-sort", isDescending ? "descending" : "ascending");
  return cell;
}

function tableRow(row, shown) {
  const leading = reasonsOf(row)?.slice(0, N_REASONS);
  const why = leading?.map(({ cause, steps }) => element("div", { class: `reason ${direction(steps)}` }, cause));
  return element(
    "tr",
    {},
    element("th", { scope: "row" }, element("button", { onclick: () => state.set({ row }) }, data.names[row])),
    ...shown.map((column) => element("td", { "data-name": column.name }, cellText(column, row))),
    element("td", { "data-name": words.reasons }, ...(why ?? [element("span", { class: "quiet" }, words.unexplained)])),
  );
}

function chip(text, without) {
  const remove = () => {
    state.set(without);
    byId("count").focus();
  };
  return element("button", { "aria-label": fill(words.remove, { filter: text }), onclick: remove }, `${text} ✕`);
}

function drawChips() {
  const filters = filtersOfState();
  const chips = filters.map(({ text, column, relation, value }) => {
    const label = relation === "?" ? `${column.name}: ${words.missing}` : `${column.name} ${relation} ${value}`;
    return chip(label, { filter: filters.map((each) => each.text).filter((other) => other !== text) });
  });
  const spot = data.spots[state.get("spot")];
  byId("chips").replaceChildren(...(spot?.rule ? [chip(spot.rule, { spot: "" })] : []), ...chips);
}

function drawTable() {
  const rows = sorted(selectedRows());
  const shown = shownColumns();
  const visible = rows.slice(0, shownRows());
  const about = reasons.moved.length === 1 ? ` (▲▼ ${reasons.moved[0]})` : "";
  const plain = (name) => element("th", { scope: "col" }, name);
  byId("table").tHead.replaceChildren(element("tr", {}, plain(words.row), ...shown.map(header), plain(words.reasons + about)));
  byId("table").tBodies[0].replaceChildren(...visible.map((row) => tableRow(row, shown)));
  const counts = { shown: count(visible.length), found: count(rows.length) };
  const whyNone = () => (isSearchUnclear() ? words.unclear : `${words.none} ${data.holds}`);
  byId("count").textContent = rows.length ? fill(words.showing, counts) : whyNone();
  byId("more").hidden = visible.length === rows.length;
  drawChips();
  drawComparison(rows);
}

/** Opening or closing a row leaves the table be, so that the focus can return to its button. */
let drawnSelection = null;
function drawExplorer() {
  const selection = JSON.stringify([...state.values].filter(([name]) => name !== "row"));
  if (selection !== drawnSelection) drawTable();
  drawnSelection = selection;
  drawDetail();
}

/** The form asks for a value as suits its column: from a list, or typed. */
function fitForm() {
  const column = columns.get(byId("column").value);
  const isListed = column.levels?.length <= MOST_LISTED_LEVELS && !column.isDate;
  const needsValue = byId("relation").value !== "?";
  byId("number").type = column.isDate ? "date" : column.levels ? "text" : "number";
  byId("number").disabled = byId("number").parentElement.hidden = isListed || !needsValue;
  byId("level").parentElement.hidden = !isListed || !needsValue;
}

function chooseColumn() {
  const column = columns.get(byId("column").value);
  const relations = column.levels && !column.isDate ? ["=", "≠"] : Object.keys(RELATIONS);
  byId("relation").replaceChildren(...relations.map((each) => option(each, each)), option("?", words.missing));
  byId("level").replaceChildren(...(column.levels ?? []).slice(0, MOST_LISTED_LEVELS).map((level) => option(level, level)));
  fitForm();
}

function addFilter(event) {
  event.preventDefault();
  const value = byId(byId("number").disabled ? "level" : "number").value;
  const filter = `${byId("column").value} ${byId("relation").value} ${value}`;
  state.set({ filter: [...new Set([...state.values.getAll("filter"), filter])], shown: "" });
}

for (const key of ["decision", "wrong"]) {
  byId(key).parentElement.hidden = !columns.has(key);
  byId(key).append(...(columns.get(key)?.levels ?? []).map((level, k) => option(k, level)));
}
byId("sort").append(option("", "—"));
for (const { key, name } of data.columns) {
  byId("column").append(option(key, name));
  byId("sort").append(option(`-${key}`, `${name} ↓`), option(key, `${name} ↑`));
}
byId("column").addEventListener("input", chooseColumn);
byId("relation").addEventListener("input", fitForm);
byId("filter").addEventListener("submit", addFilter);
byId("more").addEventListener("click", () => state.set({ shown: shownRows() + MORE }, true));
chooseColumn();
state.start(["search", "decision", "wrong", "has", "sort"], drawExplorer);
