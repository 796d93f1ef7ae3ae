// Finds what a result's rows could be drawn along, and what a person would most likely choose.

/**
 * A row's place on an axis. Rows with the same `key` share it. On an axis that has an order, the key is a
 * finite number for every row that can be drawn.
 * @typedef {{key: number | string, label: string}} Place
 * @typedef {{name: string, uses: number[], kind: "time" | "number" | "label", grain?: number,
 *   placeOf: (row: unknown[]) => Place}} Axis
 * @typedef {{along: Axis, split: Axis | undefined, measures: number[]}} Choice
 */

/** Beside a measure that is this many times larger, another one looks like zero. */
const WIDEST_RATIO = 20;
/** A column with such a name says when, and not how much. */
const PERIOD = /^(hour|day|dow|doy|weekday|week|month|quarter)(_of_\w+|_?num(ber)?)?$/i;

/**
 * @param {Result} result
 * @returns {{axes: Axis[], measures: number[], choice: Choice} | undefined}
 */
function chartOptions(result) {
  const { columns, rows } = result;
  const dated = datePartAxes(result);
  const isDatePart = (/** @type {number} */ at) => PERIOD.test(columns[at].name) || dated.some((axis) => axis.uses.includes(at));
  const axes = [
    ...dated,
    ...columns.flatMap((_, at) => (dated.some((axis) => `${axis.uses}` === `${at}`) ? [] : [axisOf(result, at)])),
  ];
  const measures = columns.flatMap((column, at) =>
    isNumber(column) && !IDENTIFIER.test(column.name) && !isDatePart(at) ? [at] : [],
  );

  const varying = axes.filter((axis) => placeCount(rows, axis) > 1);
  const labels = varying.filter((axis) => axis.kind === "label");
  const along =
    varying.find((axis) => axis.kind === "time") ??
    varying.find((axis) => axis.kind === "number" && PERIOD.test(axis.name)) ??
    labels.find((axis) => placeCount(rows, axis) === rows.length) ??
    labels[0] ??
    varying.find((axis) => measures.some((at) => !axis.uses.includes(at)));
  const others = measures.filter((at) => !along?.uses.includes(at));
  if (!along || others.length === 0) return undefined;
  const split = splitFor(rows, along, axes, others.slice(-1));
  // Weeks in two years are a line for each year, and not one for each week.
  if (split?.kind === "number" && PERIOD.test(split.name) && placeCount(rows, split) > placeCount(rows, along)) {
    return { axes, measures, choice: { along: split, split: along, measures: others.slice(-1) } };
  }
  return { axes, measures, choice: { along, split, measures: !split && shareScale(result, others) ? others : others.slice(-1) } };
}

/**
 * Where rows share a place, as countries share a month, finds the column that tells them apart.
 * @param {unknown[][]} rows
 * @param {Axis} along
 * @param {Axis[]} axes
 * @param {number[]} measures
 */
function splitFor(rows, along, axes, measures) {
  if (placeCount(rows, along) === rows.length) return undefined;
  const free = axes.filter((axis) => !axis.uses.some((at) => along.uses.includes(at) || measures.includes(at)));
  // A column with another value in each row, such as a key or a second measure, makes no series.
  const fitting = free.filter((axis) => placeCount(rows, axis) < rows.length && placeCount(rows, along, axis) === rows.length);
  return fitting.find((axis) => axis.kind === "label") ?? fitting[0];
}

/**
 * @param {unknown[][]} rows
 * @param {Axis[]} axes
 */
function placeCount(rows, ...axes) {
  return new Set(rows.map((row) => JSON.stringify(axes.map((axis) => axis.placeOf(row).key)))).size;
}

/**
 * @param {Result} result
 * @param {number[]} measures
 */
function shareScale({ columns, rows }, measures) {
  const largest = measures.map((at) =>
    rows.reduce((most, row) => Math.max(most, Math.abs(numberOf(row[at], columns[at])) || 0), 0),
  );
  return Math.max(...largest) <= WIDEST_RATIO * Math.min(...largest);
}

/**
 * @param {Result} result
 * @param {number} at
 * @returns {Axis}
 */
function axisOf(result, at) {
  const { columns, rows, timeZone } = result;
  const column = columns[at];
  const filled = rows.filter((row) => row[at] !== null);
  if (isTime(column)) {
    const [clock, zone] = [clockOf(column, timeZone), zoneShown(column, timeZone)];
    const axis = timeAxis(column.name, [at], rows, (row) => clock(row[at]));
    if (Number(axis.grain) <= Grain.DAY || !zone) return axis;
    // When summer time ends, a clock shows one hour twice.
    return { ...axis, name: `${column.name} (${zone})`, placeOf: (row) => ({ ...axis.placeOf(row), key: instantOf(row[at]) }) };
  }
  if (!isNumber(column) && filled.length > 0 && filled.every((row) => Number.isFinite(periodOf(textOf(row[at]))))) {
    return timeAxis(column.name, [at], rows, (row) => periodOf(textOf(row[at])));
  }
  const write = writerOf(result, at);
  const kind = isNumber(column) && !IDENTIFIER.test(column.name) ? "number" : "label";
  const keyOf = (/** @type {unknown} */ value) => (kind === "number" ? numberOf(value, column) : JSON.stringify(value));
  return { name: column.name, uses: [at], kind, placeOf: (row) => ({ key: keyOf(row[at]), label: write(row[at]) || "(empty)" }) };
}

/**
 * Months are counted, and not measured in days, so that they stand evenly.
 * @param {string} name
 * @param {number[]} uses
 * @param {unknown[][]} rows
 * @param {(row: unknown[]) => number} readingOf
 * @returns {Axis}
 */
function timeAxis(name, uses, rows, readingOf) {
  const readings = new Map(rows.map((row) => [row, readingOf(row)]));
  let grain = finestGrain([...readings.values()]);
  const startsQuarter = (/** @type {number} */ reading) => !(new Date(reading).getUTCMonth() % 3);
  const isQuarterly = /quarter|qtr|^q$|and q$/i.test(name) || rows.some((row) => /Q\d/.test(textOf(row[uses[0]])));
  if (grain <= Grain.MONTH && isQuarterly && [...readings.values()].every(startsQuarter)) grain = Grain.QUARTER;
  const placeOf = (/** @type {unknown[]} */ row) => {
    const reading = readings.get(row) ?? NaN;
    if (Number.isNaN(reading)) return { key: NaN, label: textOf(row[uses[0]]) };
    const months = new Date(reading).getUTCFullYear() * 12 + new Date(reading).getUTCMonth();
    const key = [months / 12, months / 3, months, reading / MS_PER_DAY][grain] ?? reading;
    return { key, label: timeText(reading, grain) };
  };
  return { name, uses, kind: "time", grain, placeOf };
}

/**
 * Reads what `to_char` usually makes: "2024", "2024-03", "2024-03-31", "2024-Q1", "03/2024" or "March 2024".
 * @param {string} text
 */
function periodOf(text) {
  const forms = [
    /^(?<year>(?:19|20)\d\d)(?:[-/](?<month>\d\d)(?:[-/](?<day>\d\d))?|[- ]?Q(?<quarter>[1-4]))?$/,
    /^(?:(?<month>\d\d|[A-Za-z]{3,9})|Q(?<quarter>[1-4]))[-/ ]+(?<year>(?:19|20)\d\d)$/,
  ];
  const parts = forms.map((form) => form.exec(text)?.groups).find(Boolean);
  if (!parts) return NaN;
  const month = datePart(parts.month ?? 3 * Number(parts.quarter ?? 1) - 2);
  return month >= 1 && month <= 12 ? Date.UTC(Number(parts.year), month - 1, Number(parts.day ?? 1)) : NaN;
}

/**
 * Reads a number, or the name of a month.
 * @param {unknown} value
 */
function datePart(value) {
  const text = textOf(value).trim().toLowerCase();
  return MONTHS.findIndex((name) => text.length >= 3 && name.toLowerCase().startsWith(text)) + 1 || Number(text);
}

/**
 * The axes that numbers make: a year with its month, day or quarter, and then the year alone.
 * @param {Result} result
 * @returns {Axis[]}
 */
function datePartAxes({ columns, rows }) {
  const partAt = (/** @type {RegExp} */ names, /** @type {number} */ least, /** @type {number} */ most) =>
    columns.findIndex(({ name }, at) => {
      if (!names.test(name)) return false;
      const numbers = rows.filter((row) => row[at] !== null).map((row) => datePart(row[at]));
      return numbers.length > 0 && numbers.every((it) => Number.isInteger(it) && it >= least && it <= most);
    });
  const named = partAt(/(^|[_ ])(year|yr|y|yyyy|fy|extract|date_part)$/i, 1000, 2999);
  // Where there are only numbers, one of them has to be the axis, and one that looks like years is the likeliest.
  const year = named < 0 && columns.every(isNumber) ? partAt(/./, 1900, 2100) : named;
  if (year < 0) return [];
  const month = partAt(/(^|[_ ])(month|mon|mo|m|mm)$/i, 1, 12);
  const day = month < 0 ? -1 : partAt(/(^|[_ ])(day|d|dd)$/i, 1, 31);
  const quarter = month < 0 ? partAt(/(^|[_ ])(quarter|qtr|q)$/i, 1, 4) : -1;
  const axisFrom = (/** @type {number[]} */ uses) =>
    timeAxis(uses.map((at) => columns[at].name).join(" and "), uses, rows, (row) => {
      const part = (/** @type {number} */ at) => (uses.includes(at) ? datePart(row[at]) : 1);
      return Date.UTC(part(year), part(month) - 1 + 3 * (part(quarter) - 1), part(day));
    });
  const parts = [year, quarter, month, day].filter((at) => at >= 0);
  return parts.length > 1 ? [axisFrom(parts), axisFrom([year])] : [axisFrom(parts)];
}
