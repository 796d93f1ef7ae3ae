// A result's rows, with the controls that switch between the table and the charts.

/** @param {Result} result */
function rowsOrChart(result) {
  const table = sortableTable(result);
  const options = result.rows.length > 1 && !result.changes && result.path === undefined ? chartOptions(result) : undefined;
  const [stage, controls, copied] = [tag("div", {}), tag("span", { class: "controls" }), tag("div", { role: "status" })];
  const kinds = /** @type {const} */ (["Table", "Bars", "Line"]);
  /** @type {typeof kinds[number]} */
  let kind = "Table";

  const draw = () => {
    if (!options || kind === "Table") fill(stage, table.element);
    else fill(stage, figure({ ...result, rows: table.rows() }, options.choice, kind, stage.clientWidth));
  };
  const pickers = options ? axisPickers(result, options, draw) : [];
  const switchTo = (/** @type {typeof kind} */ chosen) => {
    kind = chosen;
    tabs.forEach((tab, at) => tab.setAttribute("aria-pressed", String(kinds[at] === kind)));
    fill(controls, ...(kind === "Table" ? [table.exactness] : pickers));
    fill(copied);
    draw();
  };
  const tabs = kinds.map((name) => button(name, () => switchTo(name)));
  switchTo("Table");

  // The host fits the frame to the page's height, which is no reason to draw again.
  let drawnFor = innerWidth;
  onresize = () => {
    if (kind !== "Table" && innerWidth !== drawnFor) draw();
    drawnFor = innerWidth;
  };
  const copying = button("Copy CSV", () => copy(csvOf(result.columns, table.rows()), copied));
  return tag("div", {}, tag("nav", {}, options && tag("span", { class: "tabs" }, ...tabs), controls, copying), stage, copied);
}

/**
 * @param {Result} result
 * @param {{axes: Axis[], measures: number[], choice: Choice}} options
 * @param {() => void} draw
 */
function axisPickers(result, { axes, measures, choice }, draw) {
  const sets = [...measures.map((at) => [at]), ...(choice.measures.length > 1 ? [choice.measures] : [])];
  /** @type {(label: string, names: string[], chosen: number, choose: (at: number) => void) => HTMLElement} */
  const picker = (label, names, chosen, choose) => {
    const select = /** @type {HTMLSelectElement} */ (tag("select", {}, ...names.map((name) => tag("option", {}, name))));
    select.selectedIndex = chosen;
    select.addEventListener("change", () => {
      choose(select.selectedIndex);
      choice.split = choice.measures.length > 1 ? undefined : splitFor(result.rows, choice.along, axes, choice.measures);
      draw();
    });
    return tag("label", {}, `${label} `, select);
  };
  const setNames = sets.map((set) => set.map((at) => result.columns[at].name).join(", "));
  return [
    picker(
      "Show",
      setNames,
      sets.findIndex((set) => `${set}` === `${choice.measures}`),
      (at) => (choice.measures = sets[at]),
    ),
    picker(
      "by",
      axes.map((axis) => axis.name),
      axes.indexOf(choice.along),
      (at) => (choice.along = axes[at]),
    ),
  ];
}

/**
 * A chart with its legend, or the reason why there is none.
 * @param {Result} result
 * @param {Choice} choice
 * @param {"Bars" | "Line"} kind
 * @param {number} width
 */
function figure(result, choice, kind, width) {
  const refusal = (/** @type {string} */ why) => tag("p", { class: "refusal" }, `Not drawn. ${why}`);
  const chart = chartOf(result, choice, kind);
  if (typeof chart === "string") return refusal(chart);
  const canvas = tag("div", {});
  /** @type {Series | undefined} */
  let alone;
  const draw = () => {
    const part = alone && sizesOf([alone]).length > 0 ? { ...chart, series: [alone] } : chart;
    const drawing = chart.along.kind === "label" ? labelledBars(part) : plot(part, kind, width);
    fill(canvas, typeof drawing === "string" ? refusal(drawing) : drawing);
    entries.forEach((entry, at) => entry.setAttribute("aria-pressed", String(chart.series[at] === alone)));
  };
  // To press a series shows it alone, and to press it again brings the others back.
  const entries = chart.series.map((series) =>
    button(tag("span", { class: "label" }, swatch(series.style), series.name), () => {
      alone = alone === series ? undefined : series;
      draw();
    }),
  );
  draw();
  return tag(
    "div",
    {},
    canvas,
    entries.length > 1 && tag("div", { class: "legend", role: "group", "aria-label": "Show one series alone" }, ...entries),
    chart.leftOut > 0 && remark(`Not drawn: ${counted(chart.leftOut, "row")} without a finite ${chart.along.name}.`),
  );
}
