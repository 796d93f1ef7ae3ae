// Turns rows into series, or says why a chart of them would mislead.

/**
 * A value that is null or not finite has a `size` of NaN. A series has no point where it has no row.
 * @typedef {{size: number, text: string}} Point
 * @typedef {{name: string, style: string, points: Map<number | string, Point>}} Series
 * @typedef {{title: string, along: Axis, places: Place[], series: Series[], leftOut: number}} Chart
 */

const COLOURS = 10;
/** Lines can also differ in their dashes, and bars only in their colour. */
const MOST_SERIES = { Line: 3 * COLOURS, Bars: COLOURS };

/**
 * @param {Result} result Its rows stand in the order that labels are to have.
 * @param {Choice} choice
 * @param {"Bars" | "Line"} kind
 * @returns {Chart | string}
 */
function chartOf(result, { along, split, measures }, kind) {
  const { columns, truncated } = result;
  const hasOrder = along.kind !== "label";
  const rows = result.rows.filter((row) => !hasOrder || Number.isFinite(along.placeOf(row).key));
  if (measures.some((at) => along.uses.includes(at))) return "Choose two different columns.";
  if (kind === "Line" && !hasOrder) return `A line would suggest a trend, but ${along.name} is neither a time nor a quantity.`;
  if (truncated && (hasOrder || split))
    return "The result was cut, so the missing rows would look like gaps or an end. Ask for fewer, larger groups.";
  if (placeCount(rows, along, ...(split ? [split] : [])) < rows.length) {
    return `Several rows have the same ${along.name}, and the view cannot know how they add up. Group them in the query.`;
  }

  /** @type {Map<number | string, Series>} */
  const byKey = new Map();
  for (const at of measures) {
    const write = writerOf(result, at);
    for (const row of rows) {
      const { key, label } = split?.placeOf(row) ?? { key: at, label: columns[at].name };
      const style = `colour${byKey.size % COLOURS} dash${Math.floor(byKey.size / COLOURS)}`;
      const series = byKey.get(key) ?? { name: label, style, points: new Map() };
      const size = numberOf(row[at], columns[at]);
      series.points.set(along.placeOf(row).key, { size: Number.isFinite(size) ? size : NaN, text: write(row[at]) });
      byKey.set(key, series);
    }
  }
  const series = [...byKey.values()];
  if (series.length > MOST_SERIES[kind])
    return `${series.length} series are too many to tell apart as ${kind === "Bars" ? "bars" : "lines"}.`;
  if (sizesOf(series).length === 0) return "These columns have no values to draw.";

  const places = [...new Map(rows.map((row) => along.placeOf(row)).map((place) => [place.key, place])).values()];
  if (hasOrder) places.sort((a, b) => Number(a.key) - Number(b.key));
  const title = `${measures.map((at) => columns[at].name).join(", ")} by ${along.name}${split ? ` and ${split.name}` : ""}`;
  return { title, along, places, series, leftOut: result.rows.length - rows.length };
}

/** @param {Series[]} series */
function sizesOf(series) {
  return series.flatMap(({ points }) => [...points.values()].map((point) => point.size)).filter(Number.isFinite);
}

/**
 * The least and the greatest of some numbers, which may be more than a call takes as arguments.
 * @param {number[]} numbers
 */
function extremes(numbers) {
  return [numbers.reduce((a, b) => Math.min(a, b), Infinity), numbers.reduce((a, b) => Math.max(a, b), -Infinity)];
}
