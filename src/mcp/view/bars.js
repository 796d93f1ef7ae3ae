// Draws series by a label, as bars that lie down so that long labels stay readable.

const MOST_BARS = 100;

/** @param {Chart} chart */
function labelledBars({ title, places, series }) {
  const [least, most] = extremes([0, ...sizesOf(series)]);
  const share = 100 / (most - least || 1);
  const parts = places.slice(0, MOST_BARS).flatMap(({ key, label }) =>
    series
      .filter(({ points }) => points.has(key))
      .flatMap(({ name, style, points }, at) => {
        const { size, text } = /** @type {Point} */ (points.get(key));
        const bar = tag("span", { class: `bar ${style}`, title: `${name}: ${text}` });
        bar.style.marginLeft = `${(Math.min(0, size || 0) - least) * share}%`;
        bar.style.width = `${Math.abs(size || 0) * share}%`;
        const edge = at === 0 && series.length > 1 ? "first" : "";
        return [
          tag("span", { class: `label ${edge}`, title: label }, at === 0 && label),
          tag("span", { class: edge }, bar),
          tag("span", { class: `number ${edge}` }, text),
        ];
      }),
  );
  const rest = places.length > MOST_BARS && remark(`The first ${MOST_BARS} of ${counted(places.length, "label")} are drawn.`);
  return tag("div", {}, region("bars", title, ...parts), rest);
}
