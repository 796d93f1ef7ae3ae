// Rows as bars or as a line.

const MOST_BARS = 100;

/**
 * The columns that a person would most likely plot, if there are any: a measure over time, or by a label.
 * @param {Result} result
 */
function axes({ columns, rows }) {
  const places = columns.map((_, at) => at);
  const numbers = places.filter((at) => isNumber(columns[at]));
  const varies = (/** @type {number} */ at) => rows.some((row) => row[at] !== rows[0][at]);
  const labels = places.filter((at) => !numbers.includes(at) && varies(at));
  const x = labels.find((at) => isTime(columns[at])) ?? labels[0] ?? 0;
  const others = numbers.filter((at) => at !== x);
  const y = others.filter((at) => !/(^|_)id$/i.test(columns[at].name)).at(-1) ?? others.at(-1);
  return y === undefined || rows.length < 2 ? undefined : { x, y };
}

/**
 * @param {Result} result
 * @param {{x: number, y: number}} axes
 */
function bars({ rows }, { x, y }) {
  const first = rows.slice(0, MOST_BARS);
  const sizes = first.map((row) => (Number.isFinite(numberOf(row[y])) ? numberOf(row[y]) : 0));
  const least = Math.min(0, ...sizes);
  const share = 100 / (Math.max(0, ...sizes) - least || 1);
  const parts = first.flatMap((row, at) => {
    const bar = /** @type {HTMLElement} */ (tag("span", { class: "bar" }));
    bar.style.marginLeft = `${(Math.min(0, sizes[at]) - least) * share}%`;
    bar.style.width = `${Math.abs(sizes[at]) * share}%`;
    const label = tag("span", { class: "label", title: textOf(row[x]) }, textOf(row[x]));
    return [label, tag("span", {}, bar), tag("span", { class: "number" }, textOf(row[y]))];
  });
  const chart = tag("div", { class: "bars", role: "region", tabindex: 0, "aria-label": "Bar chart" }, ...parts);
  const isCut = rows.length > MOST_BARS;
  return tag("div", {}, chart, isCut && tag("p", { class: "quiet" }, `The first ${MOST_BARS} rows are drawn.`));
}

/**
 * @param {Result} result
 * @param {{x: number, y: number}} axes
 * @param {number} width
 */
function line({ columns, rows }, { x, y }, width) {
  const placeOf = isTime(columns[x]) ? timeOf : isNumber(columns[x]) ? numberOf : undefined;
  const points = rows
    .map((row, at) => ({ row, x: placeOf ? placeOf(row[x]) : at, y: numberOf(row[y]) }))
    .filter((point) => Number.isFinite(point.x) && Number.isFinite(point.y))
    .sort((a, b) => a.x - b.x);
  if (points.length === 0) return tag("p", { class: "quiet" }, "These columns have no values to draw.");
  const marks = ticks(points.map((point) => point.y));
  const notation = Math.abs(marks[1] - marks[0]) >= 1000 ? "compact" : "standard";
  const labels = marks.map((mark) => mark.toLocaleString("en", { notation, maximumSignificantDigits: 12 }));
  const [left, top, bottom] = [12 + 7 * Math.max(...labels.map((label) => label.length)), 10, 250];
  const [start, end] = [points[0].x, points[points.length - 1].x];
  const across = (/** @type {number} */ at) => left + ((at - start) / (end - start || 1)) * (width - left - 8);
  const up = (/** @type {number} */ at) => bottom - ((at - marks[0]) / (marks[marks.length - 1] - marks[0])) * (bottom - top);

  const description = `${columns[y].name} by ${columns[x].name}`;
  const chart = tag("svg", { viewBox: `0 0 ${width} ${bottom + 24}`, role: "img", "aria-label": description });
  marks.forEach((mark, at) => {
    chart.append(tag("line", { x1: left, x2: width, y1: up(mark), y2: up(mark) }));
    chart.append(tag("text", { x: left - 6, y: up(mark) + 4, "text-anchor": "end" }, labels[at]));
  });
  // The two ends are always named, and points between them where there is room.
  let taken = -Infinity;
  points.forEach((point, at) => {
    const text = textOf(point.row[x]).replace(/T00:00:00Z?$/, "").slice(0, 19);
    const [place, room, isLast] = [across(point.x), 7 * text.length, at === points.length - 1];
    if (at > 0 && !isLast && (place - room / 2 < taken + 16 || place + room * 1.5 > width - 24)) return;
    taken = place + (at === 0 ? room : room / 2);
    chart.append(tag("text", { x: place, y: bottom + 18, "text-anchor": at === 0 ? "start" : isLast ? "end" : "middle" }, text));
  });
  chart.append(tag("polyline", { points: points.map((point) => `${across(point.x)},${up(point.y)}`).join(" ") }));
  for (const point of points.length <= MOST_BARS ? points : []) {
    const title = tag("title", {}, `${textOf(point.row[x])}: ${textOf(point.row[y])}`);
    chart.append(tag("circle", { cx: across(point.x), cy: up(point.y), r: 3 }, title));
  }
  return chart;
}

/**
 * About five round numbers that span the values.
 * @param {number[]} values
 */
function ticks(values) {
  const least = values.reduce((a, b) => Math.min(a, b));
  const most = values.reduce((a, b) => Math.max(a, b));
  const rough = (most - least || Math.abs(most) || 1) / 5;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * ([1, 2, 5].find((factor) => factor * unit >= rough) ?? 10);
  const first = Math.floor(least / step);
  const length = Math.max(2, Math.ceil(most / step) - first + 1);
  return Array.from({ length }, (_, at) => (first + at) * step + 0);
}
