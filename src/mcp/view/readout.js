// Shows a plot's values at the place that the pointer or the arrow keys are on.

/**
 * @param {HTMLElement} drawing
 * @param {Chart} chart
 * @param {number[]} xs Where each place is, in a drawing of that `width`.
 * @param {number} width
 */
function withReadout(drawing, { title, places, series }, xs, width) {
  const [cursor, readout] = [tag("div", { class: "cursor" }), tag("div", { class: "readout", role: "status" })];
  const frame = region("plot", `${title}. The arrow keys read its values.`, drawing, cursor, readout);
  let current = 0;

  const moveTo = (/** @type {number} */ at) => {
    current = Math.max(0, Math.min(places.length - 1, at));
    const { key, label } = places[current];
    const lines = series.flatMap(({ name, style, points }) => {
      const point = points.get(key);
      return point ? [tag("div", {}, swatch(style), tag("span", { class: "label" }, name), tag("b", {}, point.text))] : [];
    });
    fill(readout, tag("b", {}, label), tag("div", { class: lines.length > COLOURS + 2 ? "many" : "" }, ...lines));
    frame.classList.add("reading");
    // The readout stands beside the cursor, on the side with more room.
    const beside = xs[current] < width / 2 ? xs[current] + 12 : xs[current] - 12 - readout.offsetWidth;
    readout.style.left = `${Math.max(0, Math.min(width - readout.offsetWidth, beside))}px`;
    cursor.style.left = `${xs[current]}px`;
  };
  const point = (/** @type {PointerEvent} */ event) => {
    const x = event.clientX - frame.getBoundingClientRect().left;
    moveTo(xs.reduce((best, other, at) => (Math.abs(other - x) < Math.abs(xs[best] - x) ? at : best), 0));
  };
  const leave = () => frame.classList.remove("reading");

  frame.addEventListener("pointermove", point);
  frame.addEventListener("pointerdown", point);
  frame.addEventListener("pointerleave", () => document.activeElement === frame || leave());
  frame.addEventListener("focus", () => moveTo(current));
  frame.addEventListener("blur", leave);
  frame.addEventListener("keydown", (event) => {
    if (event.key === "Escape") return leave();
    const target = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: Infinity }[event.key];
    if (target === undefined) return;
    event.preventDefault();
    moveTo(target);
  });
  return frame;
}

/** @param {string} style */
function swatch(style) {
  return tag("i", { class: `swatch ${style}` });
}
