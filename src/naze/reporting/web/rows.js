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

const numberOf = (text) => Number(fold(text).replace(/[,%]/g, "").replace("−", "-"));

/** Whether a row meets a condition. A missing value meets only the relation "?", and "≠". */
function testOf(column, relation, value) {
  if (relation === "?") return (row) => column.cells[row] === null;
  const holds = RELATIONS[relation];
  if (column.levels) {
    const spell = column.levels.includes(value) ? String : fold;
    const meets = column.levels.map((level) => holds(spell(level), spell(value)));
    return (row) => (column.cells[row] === null ? relation === "≠" : meets[column.cells[row]]);
  }
  const number = numberOf(value);
  return (row) => (column.cells[row] === null ? relation === "≠" : holds(column.cells[row], number));
}

/** A filter of the state reads "key relation value". One that this report cannot have made is passed over. */
function filtersOfState() {
  return state.values.getAll("filter").flatMap((text) => {
    const [, key, relation, value] = text.match(/^(\w+) ([=≠≥≤<>?]) (.*)$/s) ?? [];
    return columns.has(key) ? [{ text, column: columns.get(key), relation, value }] : [];
  });
}

const SIGN = />=|<=|!=|==|[=≠≥≤<>]/g;
const SPELLINGS = { ">=": "≥", "<=": "≤", "!=": "≠", "==": "=" };
const MIRRORED = { "<": ">", "≤": "≥", ">": "<", "≥": "≤" };
const hasSign = (text) => text.search(SIGN) >= 0;
const columnNamed = (name) => data.columns.find((each) => [each.name, each.own ?? each.name].map(fold).includes(fold(name)));

/** Each way to read a text as [left, relation, right], since a name or a value may hold a sign itself. */
function readings(text) {
  return [...text.matchAll(SIGN)].map(({ 0: sign, index }) => [
    text.slice(0, index).trim(),
    SPELLINGS[sign] ?? sign,
    text.slice(index + sign.length).trim(),
  ]);
}

function canHold(column, value) {
  if (!value) return false;
  if (!column.levels) return !Number.isNaN(numberOf(value));
  return !hasSign(value) || column.levels.map(fold).includes(fold(value));
}

/** "tenure = 1" or "3 < tenure ≤ 10", as filters; null if it is neither. */
function filtersOfCondition(text) {
  for (const [left, relation, right] of readings(text)) {
    const column = columnNamed(left);
    if (column && canHold(column, right)) return [{ column, relation, value: right }];
    for (const [name, second, value] of MIRRORED[relation] ? readings(right) : []) {
      const middle = columnNamed(name);
      if (!middle || !canHold(middle, left) || !canHold(middle, value)) continue;
      return [
        { column: middle, relation: MIRRORED[relation], value: left },
        { column: middle, relation: second, value },
      ];
    }
  }
  return null;
}

/** Conditions joined by "and", which a name or a value may hold too; null if the search is anything else. */
function filtersOfSearch() {
  const pieces = state.get("search").normalize("NFKC").split(/(\sand\s|かつ)/i);
  const filters = [];
  let start = 0;
  while (start < pieces.length) {
    let end = pieces.length + 2;
    let found = null;
    while (!found && (end -= 2) > start) found = filtersOfCondition(pieces.slice(start, end).join(""));
    if (!found) return null;
    filters.push(...found);
    start = end + 1;
  }
  return filters;
}

const categories = data.columns
  .filter((column) => column.levels)
  .map((column) => ({ cells: column.cells, levels: column.levels.map(fold) }));
const isWhole = (term) => foldedNames.includes(term) || categories.some(({ levels }) => levels.includes(term));

/** Every word must be in the row's name or in one of its categories. A whole name or category matches only itself. */
function testsOfWords(search) {
  const terms = isWhole(search) || hasSign(search) ? [search] : search.split(/\s+/);
  return terms.filter(Boolean).map((term) => {
    const matches = isWhole(term) ? (text) => text === term : (text) => text.includes(term);
    const found = categories.map(({ cells, levels }) => ({ cells, holds: levels.map(matches) }));
    return (row) => matches(foldedNames[row]) || found.some(({ cells, holds }) => holds[cells[row]]);
  });
}

/** Whether the search looks like a condition, but is neither that nor found as plain words. */
function isSearchUnclear() {
  const search = fold(state.get("search"));
  if (!hasSign(search) || filtersOfSearch()) return false;
  const tests = testsOfWords(search);
  return !allRows.some((row) => tests.every((test) => test(row)));
}

function selectedRows() {
  const searched = filtersOfSearch();
  const filters = [...filtersOfState(), ...(searched ?? [])];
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

