// Dates and times as the login's clock shows them. Such a reading is kept as the milliseconds of the
// same reading in UTC, so the browser's own zone never comes into it.

const MONTHS = "January February March April May June July August September October November December".split(" ");
const MS_PER_DAY = 86_400_000;
/** The smallest unit that a time needs, from coarse to fine. */
const Grain = { YEAR: 0, QUARTER: 1, MONTH: 2, DAY: 3, MINUTE: 4, SECOND: 5 };

/** @param {Column} column */
function isTime(column) {
  return /^(date|timestamp|timestamptz)$/.test(column.type);
}

/**
 * The milliseconds of a time in a result. They are NaN for infinity, BC and years past 9999.
 * @param {unknown} value
 */
function instantOf(value) {
  const text = textOf(value);
  return /^\d{4}-\d\d-\d\d(T|$)/.test(text) ? Date.parse(text.replace(/(T[^Z]*)$/, "$1Z")) : NaN;
}

/**
 * Gives the function that reads a column's values. A `timestamptz` arrives in UTC, where January in
 * Berlin starts on 31 December.
 * @param {Column} column
 * @param {string | undefined} zone
 * @returns {(value: unknown) => number}
 */
function clockOf(column, zone) {
  const offsetAt = column.type === "timestamptz" ? offsetsOf(zone) : undefined;
  return (value) => {
    const instant = instantOf(value);
    return offsetAt && !Number.isNaN(instant) ? instant + offsetAt(instant) : instant;
  };
}

/**
 * Gives the function from an instant to a zone's offset, if the browser knows that zone.
 * @param {string | undefined} zone
 * @returns {((instant: number) => number) | undefined}
 */
function offsetsOf(zone) {
  if (zone === undefined) return undefined;
  // Postgres names a fixed offset as POSIX does, where "<+02>-02" and "UTC-2" are east of Greenwich.
  const fixed = /^(?:<.*>|[A-Za-z]*)([+-]?\d[\d:]*)$/.exec(zone);
  if (fixed) return () => -secondsOf(fixed[1]) * 1000;
  try {
    const { format } = new Intl.DateTimeFormat("en", { timeZone: zone, timeZoneName: "longOffset" });
    return (instant) => secondsOf(format(instant).split("GMT")[1]) * 1000;
  } catch {
    return undefined;
  }
}

/**
 * Reads an offset such as "+02" or "-00:53:28".
 * @param {string} offset
 */
function secondsOf(offset) {
  const [hours, minutes = 0, seconds = 0] = offset.split(":").map((part) => Math.abs(Number(part)));
  return (offset.startsWith("-") ? -1 : 1) * (hours * 3600 + minutes * 60 + seconds);
}

/**
 * The zone in which a column's times are written, if they have one.
 * @param {Column} column
 * @param {string | undefined} zone
 */
function zoneShown(column, zone) {
  return column.type === "timestamptz" ? (offsetsOf(zone) ? zone : "UTC") : undefined;
}

/** @param {number[]} readings */
function finestGrain(readings) {
  const grains = readings.filter(Number.isFinite).map((reading) => {
    const date = new Date(reading);
    if (reading % MS_PER_DAY) return reading % 60_000 ? Grain.SECOND : Grain.MINUTE;
    return date.getUTCDate() > 1 ? Grain.DAY : date.getUTCMonth() ? Grain.MONTH : Grain.YEAR;
  });
  return Math.max(Grain.YEAR, ...distinct(grains));
}

/**
 * @param {number} reading
 * @param {number} grain
 */
function timeText(reading, grain) {
  const date = new Date(reading);
  const [year, month] = [date.getUTCFullYear(), date.getUTCMonth()];
  if (grain === Grain.YEAR) return String(year);
  if (grain === Grain.QUARTER) return `Q${month / 3 + 1} ${year}`;
  if (grain === Grain.MONTH) return `${MONTHS[month].slice(0, 3)} ${year}`;
  const day = `${date.getUTCDate()} ${MONTHS[month].slice(0, 3)} ${year}`;
  return grain === Grain.DAY
    ? day
    : `${day}, ${date
        .toISOString()
        .split("T")[1]
        .slice(0, grain === Grain.MINUTE ? 5 : 8)}`;
}
