// A field's values against its expected band, for the live page and the backtest report.
// It needs uPlot and band.css. Its global names are `bandChart` and those that begin with `chart`.

const chartDarkMode = matchMedia("(prefers-color-scheme: dark)");

// A canvas cannot read CSS colours that follow the scheme, so each is a function.
const chartColour = (light, dark) => () => (chartDarkMode.matches ? dark : light);
const chartColours = {
  ink: chartColour("#1c2430", "#e3e7ee"),
  faint: chartColour("#5d6879", "#9aa5b5"),
  rule: chartColour("#e9ecf1", "#2b313b"),
  model: chartColour("#2f7fd6", "#62a5ee"),
  band: chartColour("#2f7fd62e", "#62a5ee38"),
  forecast: chartColour("#8c6bd6", "#b39af0"),
  forecastBand: chartColour("#8c6bd62e", "#b39af038"),
  alarm: chartColour("#c9361c", "#ff8266"),
  incident: chartColour("#c9361c14", "#ff82661a"),
};
const chartFont = (scale = 1) => `${11 * scale}px system-ui, sans-serif`;

// Whole digits are never rounded. Decimals go down to `step`, and give at least `digits` digits.
function chartNumber(value, step = Infinity, digits = 6) {
  if (typeof value !== "number") return String(value ?? "–");
  if (value === 0) return "0";
  const power = Math.floor(Math.log10(Math.abs(value)));
  const down = step > 0 ? power - Math.floor(Math.log10(step)) + 1 : 0;
  const needed = Math.min(Math.max(digits, down), 15);
  if (power < -6 || power > 15) return Number(value.toPrecision(needed)).toExponential();
  return value.toLocaleString("en", { maximumSignificantDigits: Math.max(needed, power + 1) });
}

// A value, with the digits that tell it from the bounds of its range.
const chartValue = (value, low, high) => chartNumber(value, (high - low) / 100);

function chartRange(low, high) {
  const [from, to] = [low, high].map((it) => chartNumber(it, (high - low) / 20, 3));
  return from === to ? from : `${from} to ${to}`;
}

// `2026-01-05 05:13:20 UTC`, from Unix seconds.
function chartTime(seconds) {
  const text = new Date(1000 * seconds).toJSON();
  return text ? `${text.replace("T", " ").replace(/\..*/, "")} UTC` : chartNumber(seconds);
}

function chartAxis(more = {}) {
  const grid = { stroke: chartColours.rule, width: 1 };
  return {
    stroke: chartColours.faint,
    font: chartFont(),
    grid,
    ticks: { ...grid, size: 4 },
    gap: 3,
    ...more,
  };
}

// For numbers. Upright, it is as wide as its longest label.
function chartNumberAxis(upright, more = {}) {
  const longest = (labels) => Math.max(3, ...(labels ?? []).map((it) => String(it).length));
  const values = (plot, ticks, index, space, step) =>
    ticks.map((it) => chartNumber(it, step / 10, 1));
  const width = (plot, index, low, high) =>
    20 + 7 * longest([low, high].map((it) => chartNumber(it, (high - low) / 10, 1)));
  const sized = upright
    ? { size: (plot, labels) => 12 + 6.8 * longest(labels) }
    : { size: 26, space: width };
  return chartAxis({ values, ...sized, ...more });
}

// Ticks are multiples of a step since 1970, so they are round in UTC whatever the browser's zone.
function chartTimeAxis() {
  const sixtieths = [1, 2, 5, 10, 15, 30];
  const incrs = [
    ...sixtieths,
    ...sixtieths.map((it) => 60 * it),
    ...[1, 2, 3, 6, 12].map((it) => 3600 * it),
    ...[1, 2, 7, 14, 28, 91, 182, 365, 1826, 3652].map((it) => 86400 * it),
  ];
  const values = (plot, ticks, index, space, step) =>
    ticks.map((tick, i) => {
      const [day, clock = ""] = chartTime(tick).split(" ");
      if (step >= 86400) return i ? day : `${day}\nUTC`;
      const time = clock.slice(0, step < 60 ? 8 : 5);
      if (!i) return `${time} UTC\n${day}`;
      return chartTime(ticks[i - 1]).startsWith(day) ? time : `${time}\n${day}`;
    });
  return chartAxis({ incrs, values, space: 78, size: 38 });
}

// A uPlot that fills `box`, and follows its size and the colour scheme.
function chartIn(box, options, data) {
  const size = () => ({ width: box.clientWidth || 600, height: box.clientHeight || 200 });
  const plot = new uPlot({ ...size(), legend: { show: false }, ...options }, data, box);
  const observer = new ResizeObserver(() => box.clientWidth && plot.setSize(size()));
  const repaint = () => plot.redraw(false);
  observer.observe(box);
  chartDarkMode.addEventListener("change", repaint);
  (plot.hooks.destroy ??= []).push(() => {
    observer.disconnect();
    chartDarkMode.removeEventListener("change", repaint);
  });
  return plot;
}

// uPlot's columns: time, value, low, median, high, the value if outside, and the forecast's three.
function chartColumns({ times, values, low, median, high }, { span, forecast }) {
  const outside = (i) => low[i] !== null && (values[i] < low[i] || values[i] > high[i]);
  const rows = times.map((time, i) => [
    time,
    values[i],
    low[i],
    median[i],
    high[i],
    outside(i) ? values[i] : null,
  ]);
  rows.sort((a, b) => a[0] - b[0]);

  // An empty row breaks the lines at a long silence, or stretches the axis to a mark.
  const steps = rows.slice(1).map((row, i) => row[0] - rows[i][0]);
  const usual = steps.toSorted((a, b) => a - b)[steps.length >> 1];
  const breaks = steps.flatMap((step, i) =>
    usual && step > 12 * usual ? [rows[i][0] + usual] : [],
  );
  const within = (time) => time >= rows[0]?.[0] && time <= rows.at(-1)[0];
  const marks = Object.values(span ?? {}).filter((it) => it !== null && !within(it));
  const ahead = (forecast?.times ?? []).map((time, i) => [
    time,
    ...Array(5).fill(null),
    ...[forecast.low[i], forecast.median[i], forecast.high[i]],
  ]);
  rows.push(...[...breaks, ...marks].map((time) => [time]), ...ahead);
  rows.sort((a, b) => a[0] - b[0]);
  return Array.from({ length: 9 }, (_, column) => rows.map((row) => row[column] ?? null));
}

// Shades the incident, and labels its marks above the plot. Labels that would overlap are joined.
function chartDrawSpan(plot, span) {
  const { ctx, bbox } = plot;
  const scale = uPlot.pxRatio;
  const [left, right] = [bbox.left, bbox.left + bbox.width];
  const place = (time) => Math.round(plot.valToPos(time, "x", true));
  const marks = [
    ["start", span.start],
    ["opened", span.opened],
    ["end", span.end],
  ]
    .filter(([, time]) => typeof time === "number")
    .map(([text, time]) => ({ text, x: place(time) }));
  if (!marks.length) return;
  const from = Math.max(marks[0].x, left);
  const to = typeof span.end === "number" ? Math.min(place(span.end), right) : right;
  ctx.save();
  ctx.fillStyle = chartColours.incident();
  ctx.fillRect(from, bbox.top, Math.max(to - from, 0), bbox.height);
  ctx.fillStyle = chartColours.alarm();
  Object.assign(ctx, { font: chartFont(scale), textAlign: "left", textBaseline: "bottom" });
  const labels = [];
  for (const { text, x } of marks.filter((it) => it.x >= left - 1 && it.x <= right + 1)) {
    ctx.fillRect(x, bbox.top, scale, bbox.height);
    labels.push({ text, x });
  }
  const width = (label) => ctx.measureText(label.text).width;
  const start = (label) => Math.min(label.x - width(label) / 2, ctx.canvas.width - width(label));
  for (let i = labels.length - 1; i > 0; i--) {
    const [before, after] = [labels[i - 1], labels[i]];
    if (start(before) + width(before) + 6 * scale < start(after)) continue;
    labels.splice(i - 1, 2, { text: `${before.text}, ${after.text}`, x: (before.x + after.x) / 2 });
  }
  for (const label of labels) ctx.fillText(label.text, start(label), bbox.top - 2 * scale);
  ctx.restore();
}

// The point under the cursor in words, or else the last value up to the incident's opening.
function chartReadout(plot, { axis, span }) {
  const latest = (limit) =>
    plot.data[1].findLastIndex((it, i) => it !== null && plot.data[0][i] <= limit);
  const resting = latest(span?.opened ?? Infinity);
  const index = plot.cursor.idx ?? (resting < 0 ? latest(Infinity) : resting);
  const [time, value, low, , high, , least, middle, most] = plot.data.map(
    (column) => column[index] ?? null,
  );
  if (time === null) return "No values are kept.";
  const when = axis === "record" ? `record ${chartNumber(Math.round(time))}` : chartTime(time);
  if (middle !== null) return `${when}: forecast ${chartRange(least, most)}`;
  if (value === null) return `${when}: no value`;
  return `${when}: ${chartValue(value, low, high)}${low === null ? "" : `, expected ${chartRange(low, high)}`}`;
}

/**
 * Appends a chart of `series`, `{name, times, values, low, median, high}`, under its name.
 *
 * `axis` is "time" or "record". `span` is an incident's `{start, opened, end}`, and `forecast` is
 * `{times, low, median, high}`; both may be absent. Dragging zooms, and a double click undoes it.
 * Returns `{update(series, options), destroy()}`. The CSS property `--band-height` sets its height.
 */
function bandChart(element, series, options = {}) {
  const add = (parent, className) =>
    parent.appendChild(Object.assign(document.createElement("div"), { className }));
  const root = add(element, "band-chart");
  const caption = add(root, "band-caption");
  const [name, readout, box] = [
    add(caption, "band-name"),
    add(caption, "band-readout"),
    add(root, "band-plot"),
  ];
  name.textContent = series.name;
  box.setAttribute("role", "img");
  box.setAttribute("aria-label", `${series.name} against its expected range`);

  const line = (stroke, width, more) => ({ stroke, width, points: { show: false }, ...more });
  const edge = () => line("transparent", 0);
  const dots = { show: true, size: 4, width: 0, fill: chartColours.alarm };
  const describe = (plot) => {
    const text = chartReadout(plot, options);
    if (readout.textContent !== text) readout.textContent = text;
  };
  const padded = (plot, low, high) => {
    const margin = 0.08 * (high - low || Math.abs(high) || 1);
    return low === null ? [0, 1] : [low - margin, high + margin];
  };
  const settings = {
    padding: [18, 16, 0, 0],
    scales: {
      x: { time: false, range: (plot, from, to) => (from < to ? [from, to] : [from - 1, to + 1]) },
      y: { range: padded },
    },
    axes: [
      options.axis === "record"
        ? chartNumberAxis(false, { label: "record", labelFont: chartFont(), labelSize: 14 })
        : chartTimeAxis(),
      chartNumberAxis(true),
    ],
    series: [
      {},
      line(chartColours.ink, 1.25),
      edge(),
      line(chartColours.model, 1),
      edge(),
      line(chartColours.alarm, 0, { paths: () => null, points: dots }),
      edge(),
      line(chartColours.forecast, 1.5, { dash: [5, 4] }),
      edge(),
    ],
    bands: [
      { series: [4, 2], fill: chartColours.band },
      { series: [8, 6], fill: chartColours.forecastBand },
    ],
    cursor: { y: false, points: { show: false } },
    hooks: {
      draw: [(plot) => chartDrawSpan(plot, options.span ?? {}), describe],
      setCursor: [describe],
    },
  };
  const plot = chartIn(box, settings, chartColumns(series, options));

  return {
    update(newSeries, newOptions = options) {
      const [times, { min, max }] = [plot.data[0], plot.scales.x];
      const zoomed = min > times[0] || max < times.at(-1);
      options = newOptions;
      plot.setData(chartColumns(newSeries, options), !zoomed);
      if (zoomed) plot.redraw();
    },
    destroy() {
      plot.destroy();
      root.remove();
    },
  };
}
