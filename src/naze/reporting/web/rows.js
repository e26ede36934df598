// The rows of a table: their cells as text, their reasons, and which of them the state selects.
// A column's cells are numbers, or positions among its levels; null is a missing value.
const data = JSON.parse(byId("data").textContent);
const words = JSON.parse(byId("words").textContent);
const columns = new Map(data.columns.map((column) => [column.key, column]));
const allRows = data.names.map((_, row) => row);
const foldedNames = data.names.map(fold);
const reasons = data.reasons;
const placeOfReasons = new Map(reasons.rows.map((row, place) => [row, place]));

const count = (n) => n.toLocaleString("en");
const rounded = (value) => value.toLocaleString("en", Math.abs(value) < 1000 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 });

/** A chance is never rounded to a certainty. */
function percent(value) {
  if (value < 0.1) return "<0.1%";
  return value > 99.9 ? ">99.9%" : `${value.toFixed(1)}%`;
}

function cellText(column, row) {
  const cell = column.cells[row];
  if (cell === null) return words.missing;
  if (column.levels) return column.levels[cell];
  if (column.isChance) return percent(cell);
  return column.key === "score" || column.key === "error" ? rounded(cell) : String(cell);
}

/** A contribution, which comes as a whole number of steps. */
function stepsText(steps, isSigned = true) {
  const text = (Math.abs(steps) / 10 ** reasons.decimals).toFixed(Math.min(Math.max(reasons.decimals, 0), 100));
  return (steps < 0 ? "−" : isSigned ? "+" : "") + text;
}

/** The features that moved a row, the strongest first; null if it was not explained. */
function reasonsOf(row) {
  const place = placeOfReasons.get(row);
  if (place === undefined) return null;
  return reasons.features
    .filter((feature) => feature.values[place])
    .map((feature) => {
      const cells = feature.columns.filter((key) => columns.has(key)).map((key) => cellText(columns.get(key), row));
      return { cause: `${feature.name} = ${cells.join(", ")}`, steps: feature.values[place] };
    })
    .sort((a, b) => Math.abs(b.steps) - Math.abs(a.steps));
}

const RELATIONS = {
  "=": (cell, value) => cell === value,
  "≠": (cell, value) => cell !== value,
  "≥": (cell, value) => cell >= value,
  "≤": (cell, value) => cell <= value,
  ">": (cell, value) => cell > value,
  "<": (cell, value) => cell < value,
};

/** Whether a row meets a condition. A missing value meets only the relation "?", and "≠". */
function testOf(column, relation, value) {
  if (relation === "?") return (row) => column.cells[row] === null;
  const holds = RELATIONS[relation];
  if (column.levels) {
    const spell = column.levels.includes(value) ? String : fold;
    const meets = column.levels.map((level) => holds(spell(level), spell(value)));
    return (row) => (column.cells[row] === null ? relation === "≠" : meets[column.cells[row]]);
  }
  const number = Number(fold(value).replace(/[,%]/g, ""));
  return (row) => (column.cells[row] === null ? relation === "≠" : holds(column.cells[row], number));
}

/** A filter of the state reads "key relation value". One that this report cannot have made is passed over. */
function filtersOfState() {
  return state.values.getAll("filter").flatMap((text) => {
    const [, key, relation, value] = text.match(/^(\w+) ([=≠≥≤<>?]) (.*)$/s) ?? [];
    return columns.has(key) ? [{ text, column: columns.get(key), relation, value }] : [];
  });
}

/** A search such as "tenure = 1", as a filter; null if it names no column. */
function filterOfSearch() {
  const [, name, sign, value] = state.get("search").normalize("NFKC").match(/^(.+?)(>=|<=|!=|[=≠≥≤<>])\s*(\S.*)$/) ?? [];
  const column = name && data.columns.find((each) => [each.name, each.own ?? each.name].map(fold).includes(fold(name)));
  if (!column) return null;
  return { column, relation: { ">=": "≥", "<=": "≤", "!=": "≠" }[sign] ?? sign, value: value.trim() };
}

/** Every word must be in the row's name or in one of its categories. */
function testsOfWords(search) {
  return search.split(/\s+/).filter(Boolean).map((term) => {
    const found = data.columns
      .filter((column) => column.levels)
      .map((column) => ({ cells: column.cells, holds: column.levels.map((level) => fold(level).includes(term)) }));
    return (row) => foldedNames[row].includes(term) || found.some(({ cells, holds }) => holds[cells[row]]);
  });
}

function selectedRows() {
  const searched = filterOfSearch();
  const filters = [...filtersOfState(), ...(searched ? [searched] : [])];
  const tests = filters.map(({ column, relation, value }) => testOf(column, relation, value));
  if (!searched) tests.push(...testsOfWords(fold(state.get("search"))));
  for (const key of ["decision", "wrong"]) {
    if (state.get(key) && columns.has(key)) tests.push((row) => columns.get(key).cells[row] === Number(state.get(key)));
  }
  if (state.get("has") === "reasons") tests.push((row) => placeOfReasons.has(row));
  if (state.get("has") === "changes") tests.push((row) => row in data.changes);
  const spot = data.spots[state.get("spot")];
  return (spot?.rows ?? allRows).filter((row) => tests.every((test) => test(row)));
}

/** By default the highest score comes first. */
function sorting() {
  const key = state.get("sort").replace(/^-/, "");
  if (!columns.has(key)) return { column: columns.get("score"), sign: -1 };
  return { column: columns.get(key), sign: state.get("sort").startsWith("-") ? -1 : 1 };
}

/** Missing values come last, and a row whose very name was searched for comes first. */
function sorted(rows) {
  const { column, sign } = sorting();
  const cells = column.cells;
  const search = fold(state.get("search"));
  const rank = (row) => (foldedNames[row] === search ? 0 : cells[row] === null ? 2 : 1);
  return [...rows].sort((a, b) => rank(a) - rank(b) || sign * (cells[a] - cells[b]));
}

