// The selected rows against the rest: their outcomes, the columns in which they differ most, and why.
const N_COMPARED = 3;

function meanOf(cells, rows) {
  let sum = 0;
  let n = 0;
  for (const row of rows) {
    if (cells[row] === null) continue;
    sum += cells[row];
    n += 1;
  }
  return sum / n;
}

function sharesOf(column, rows) {
  const counts = column.levels.map(() => 0);
  for (const row of rows) if (column.cells[row] !== null) counts[column.cells[row]] += 1;
  return counts.map((n) => (100 * n) / rows.length);
}

/** A line of the comparison. Its gap is in standard deviations, so that columns can be ranked. */
function difference(column, sides, level = null) {
  if (!column.levels) {
    const means = sides.map((rows) => meanOf(column.cells, rows));
    const centre = meanOf(column.cells, allRows);
    const spread = Math.sqrt(meanOf(column.cells.map((cell) => (cell === null ? null : (cell - centre) ** 2)), allRows));
    const texts = means.map((mean) => (Number.isNaN(mean) ? "—" : column.isChance ? percent(mean) : rounded(mean)));
    return { name: `${column.name} (${words.mean})`, texts, gap: Math.abs(means[0] - means[1]) / spread || 0 };
  }
  const [chosen, rest] = sides.map((rows) => sharesOf(column, rows));
  const gaps = chosen.map((share, k) => share - rest[k]);
  const k = level ?? gaps.reduce((best, gap, each) => (gap > gaps[best] ? each : best), 0);
  const overall = (chosen[k] * sides[0].length + rest[k] * sides[1].length) / allRows.length;
  const texts = [chosen[k], rest[k]].map((share) => `${share.toFixed(1)}%`);
  return { name: `${column.name} = ${column.levels[k]}`, texts, gap: gaps[k] / Math.sqrt(overall * (100 - overall)) || 0 };
}

/** Contributions can be averaged only where all rows are about one output. */
function differingEffects(sides) {
  const places = sides.map((rows) => rows.map((row) => placeOfReasons.get(row)).filter((place) => place !== undefined));
  if (new Set(reasons.outputs).size > 1 || places.some((side) => !side.length)) return [];
  return reasons.features.map((feature) => {
    const means = places.map((side) => meanOf(feature.values, side));
    const name = fill(words.pushes, { name: feature.name, unit: reasons.units[reasons.outputs[0]] });
    return { name, texts: means.map((mean) => stepsText(mean)), gap: Math.abs(means[0] - means[1]) };
  });
}

const widest = (lines) => lines.filter((line) => line.gap > 0).sort((a, b) => b.gap - a.gap).slice(0, N_COMPARED);

function drawComparison(chosen) {
  const isChosen = new Set(chosen);
  const sides = [chosen, allRows.filter((row) => !isChosen.has(row))];
  if (chosen.length < 2 || !sides[1].length) return byId("comparison").replaceChildren();
  const lines = [{ name: words.rows, texts: sides.map((rows) => count(rows.length)) }];
  for (const column of data.columns.filter((each) => !each.own)) {
    if (column.key === "wrong") lines.push({ ...difference(column, sides, 1), name: words.wrong });
    else lines.push(difference(column, sides, column.levels?.length === 2 ? 1 : null));
  }
  lines.push(...widest(data.columns.filter((each) => each.own && each.levels?.length !== 0).map((column) => difference(column, sides))));
  lines.push(...widest(differingEffects(sides)));
  const head = element("tr", {}, ...["", words.selection, words.rest].map((name) => element("th", { scope: "col" }, name)));
  const body = lines.map(({ name, texts }) =>
    element("tr", {}, element("td", {}, name), ...texts.map((text) => element("td", {}, text))),
  );
  const details = element("details", {}, element("summary", {}, words.compare), element("table", {}, head, ...body));
  details.open = byId("comparison").firstChild?.open ?? true;
  byId("comparison").replaceChildren(details);
}

