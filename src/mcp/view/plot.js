// Draws series along a time or a quantity, as lines or as upright bars.

const [PLOT_TOP, PLOT_BOTTOM] = [10, 240];
/** About how many pixels a character of a label takes. */
const LETTER_WIDTH = 6.6;
const MOST_DOTS = 40;

/**
 * @param {Chart} chart
 * @param {"Bars" | "Line"} kind
 * @param {number} width
 * @returns {HTMLElement | string}
 */
function plot(chart, kind, width) {
  const { title, places, series } = chart;
  const [least, most] = extremes(sizesOf(series));
  // A bar's length is its value, so bars start at zero. Lines do too, unless that would flatten them.
  const isFarFromZero = kind === "Line" && most - least < Math.max(least, -most) / 2;
  const marks = isFarFromZero ? ticks(least, most) : ticks(Math.min(0, least), Math.max(0, most));
  const notation = marks[1] - marks[0] >= 10_000 ? "compact" : "standard";
  const labels = marks.map((mark) => mark.toLocaleString("en", { notation, maximumSignificantDigits: 12 }));
  const left = 10 + LETTER_WIDTH * Math.max(...labels.map((label) => label.length));
  const up = (/** @type {number} */ size) =>
    PLOT_BOTTOM - ((size - marks[0]) / (marks[marks.length - 1] - marks[0])) * (PLOT_BOTTOM - PLOT_TOP);

  const keys = places.map((place) => Number(place.key));
  const { step, isRegular } = spacingOf(keys, chart.along);
  const slot = (width - left) / ((keys[keys.length - 1] - keys[0]) / step + 1);
  const xs = keys.map((key) => left + ((key - keys[0]) / step + 0.5) * slot);
  const barWidth = Math.min(48, (0.8 * slot) / series.length);
  if (kind === "Bars" && barWidth < 1) return "The bars would be too thin to see. Draw a line.";

  const shapes = series.map(({ style, points }, index) => {
    const sizes = keys.map((key) => points.get(key)?.size);
    const shift = (index - series.length / 2) * barWidth;
    const bar = (/** @type {number | undefined} */ size, /** @type {number} */ at) =>
      size !== undefined &&
      !Number.isNaN(size) &&
      tag("rect", {
        x: xs[at] + shift,
        y: Math.min(up(0), up(size)),
        width: barWidth * 0.92,
        height: Math.abs(up(size) - up(0)),
      });
    const runs = unbrokenRuns(keys, sizes, isRegular ? step : Infinity).map((run) =>
      run.map((at) => [xs[at], up(sizes[at] ?? 0)]),
    );
    return tag(
      "g",
      { class: `series ${style}` },
      ...(kind === "Bars" ? sizes.map(bar) : strokes(runs, places.length <= MOST_DOTS)),
    );
  });
  const scale = marks.flatMap((mark, at) => [
    tag("line", { class: mark === 0 ? "zero" : "", x1: left, x2: width, y1: up(mark), y2: up(mark) }),
    tag("text", { x: left - 6, y: up(mark) + 4, "text-anchor": "end" }, labels[at]),
  ]);
  const drawing = tag(
    "svg",
    { viewBox: `0 0 ${width} ${PLOT_BOTTOM + 24}`, role: "img", "aria-label": title },
    ...scale,
    ...placeLabels(places, xs, width),
    ...shapes,
  );
  return withReadout(drawing, chart, xs, width);
}

/**
 * The distance between neighbouring places, and whether a longer one means that a period is missing.
 * Events that come at any time have no such period.
 * @param {number[]} keys
 * @param {Axis} along
 */
function spacingOf(keys, along) {
  const distances = keys.slice(1).map((key, at) => key - keys[at]);
  const step = distances.length > 0 ? extremes(distances)[0] : 1;
  const usual = distances.filter((distance) => distance < 1.5 * step).length;
  return { step, isRegular: along.grain !== undefined && (along.grain < Grain.DAY || usual >= distances.length / 2) };
}

/**
 * The stretches of places that a line may join. A null ends one, and so does a missing period.
 * @param {number[]} keys
 * @param {(number | undefined)[]} sizes
 * @param {number} period
 */
function unbrokenRuns(keys, sizes, period) {
  /** @type {number[][]} */
  const runs = [];
  let last = NaN;
  sizes.forEach((size, at) => {
    if (size === undefined) return;
    if (Number.isNaN(size)) return void (last = NaN);
    if (keys[at] - last < 1.5 * period) runs[runs.length - 1].push(at);
    else runs.push([at]);
    last = keys[at];
  });
  return runs;
}

/**
 * A point between two gaps has no line, so it always gets a dot.
 * @param {number[][][]} runs
 * @param {boolean} hasDots
 */
function strokes(runs, hasDots) {
  const dotted = runs.filter((run) => hasDots || run.length === 1).flat();
  return [
    tag("path", { d: runs.map((run) => `M${run.join("L")}`).join("") }),
    ...dotted.map(([cx, cy]) => tag("circle", { cx, cy, r: 2.5 })),
  ];
}

/**
 * Names as many places as have room.
 * @param {Place[]} places
 * @param {number[]} xs
 * @param {number} width
 */
function placeLabels(places, xs, width) {
  const half = (LETTER_WIDTH * extremes(places.map(({ label }) => label.length))[1]) / 2;
  let free = -Infinity;
  return places.flatMap(({ label }, at) => {
    const x = Math.max(half, xs[at]);
    if (x - half < free || (at > 0 && x + half > width + 8)) return [];
    free = x + half + 10;
    return [tag("text", { class: "place", x, y: PLOT_BOTTOM + 18, "text-anchor": "middle" }, label)];
  });
}

/**
 * About five round numbers that span the values.
 * @param {number} least
 * @param {number} most
 */
function ticks(least, most) {
  const rough = (most - least || Math.abs(most) || 1) / 5;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * ([1, 2, 5].find((factor) => factor * unit >= rough) ?? 10);
  const first = Math.floor(least / step);
  const length = Math.max(2, Math.ceil(most / step) - first + 1);
  return Array.from({ length }, (_, at) => (first + at) * step + 0);
}
