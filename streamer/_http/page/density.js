// The density of one field or two, with recent records. A record is `[value, ..., isAlert]`.

const BINS = 50;
const LONGEST_TICK = 10; // characters; longer labels are numbered, and listed below the plot

const isNumeric = (field) => Boolean(field.quantiles);
const labelText = (label) => label ?? "(other)";
const clamped = (value, low, high) => Math.min(Math.max(value, low), high);

// A dot for each `{x, y, isAlert, text}`. One that lies beyond the plot is drawn at its edge.
function drawDots(plot, dots) {
  const { ctx, bbox, scales } = plot;
  const scale = uPlot.pxRatio;
  const place = (value, name) =>
    plot.valToPos(clamped(value, scales[name].min, scales[name].max), name, true);
  ctx.save();
  for (const { x, y, isAlert, text } of dots.toSorted((a, b) => a.isAlert - b.isAlert)) {
    const [left, top] = [place(x, "x"), place(y, "y")];
    ctx.fillStyle = isAlert ? chartColours.alarm() : `${chartColours.ink()}90`;
    ctx.beginPath();
    ctx.arc(left, top, scale * (text ? 6 : isAlert ? 3.5 : 1.3), 0, 2 * Math.PI);
    ctx.fill();
    if (!text) continue;
    const textAlign = left > bbox.left + bbox.width / 2 ? "right" : "left";
    Object.assign(ctx, { font: `bold ${chartFont(scale)}`, textAlign, textBaseline: "bottom" });
    ctx.fillText(text, left, top - 9 * scale);
  }
  ctx.restore();
}

// The model's mean density over each step comes from its cdf, so that no spike is lost.
function drawNumeric({ fields: [{ mesh, name }], cdf }, records, marked) {
  const [low, high, step] = [mesh[0], mesh.at(-1), mesh[1] - mesh[0]];
  const binOf = (value) => Math.floor((BINS * (value - low)) / (high - low));
  const bars = new Array(BINS).fill(0);
  for (const [value] of records)
    if (binOf(value) in bars) bars[binOf(value)] += BINS / (high - low) / records.length;
  const middles = mesh.slice(1).map((it) => it - step / 2);
  const heights = middles.map((_, i) => (cdf[i + 1] - cdf[i]) / step);
  const dots = records.filter((it) => it[1]).map(([x]) => ({ x, y: 0, isAlert: true }));
  if (marked)
    dots.push({ x: marked.value, y: 0, isAlert: true, text: chartValue(marked.value, low, high) });
  const options = {
    scales: { x: fixedScale(low, high), y: fixedScale(0, 1.05 * Math.max(...bars, ...heights)) },
    axes: [chartNumberAxis(false), chartNumberAxis(true)],
    series: [
      {},
      plainSeries({ width: 0, fill: "#8a94a355", paths: uPlot.paths.stepped({ align: 1 }) }),
      plainSeries({ width: 2, stroke: chartColours.model }),
    ],
    hooks: { draw: [(plot) => drawDots(plot, dots)] },
  };
  replot($("density"), options, [middles, middles.map((it) => bars[binOf(it)]), heights]);
  return [
    note(`Across: ${name}.`),
    note(
      `Blue: the model. Grey: ${counted(records.length, "recent record")}. Red: alerts, at the edge if beyond it.`,
    ),
  ];
}

function drawCategorical({ fields: [{ mesh, name }], density }, records) {
  const placeOf = sideOf({ mesh }).place;
  const counts = mesh.map(() => 0);
  for (const [label] of records) counts[placeOf(label)] += 1;
  const rows = mesh.map((label, i) => [
    labelText(label),
    percent(density[i]),
    records.length ? percent(counts[i] / records.length) : "–",
  ]);
  hideDensity();
  return [table([name, "The model", `Of ${counted(records.length, "recent record")}`], rows)];
}

// One side of a pair's plot. A category has a band of its own, in which its records are spread.
function sideOf(field, upright) {
  const { mesh, name } = field;
  if (isNumeric(field)) {
    const half = (mesh[1] - mesh[0]) / 2; // mesh points are the centres of the picture's pixels
    const scale = fixedScale(mesh[0] - half, mesh.at(-1) + half);
    return {
      scale,
      axis: chartNumberAxis(upright),
      place: (value) => value,
      spread: 0,
      caption: name,
    };
  }
  const labels = mesh.map(labelText);
  const numbered = labels.length > 6 || labels.some((it) => it.length > LONGEST_TICK);
  const values = (plot, ticks) => ticks.map((it) => (numbered ? String(it + 1) : labels[it]));
  return {
    scale: fixedScale(-0.5, mesh.length - 0.5),
    axis: chartNumberAxis(upright, { values, incrs: [1, 2, 5, 10, 20, 50, 100, 1000], space: 20 }),
    place: (label) => (mesh.includes(label) ? mesh.indexOf(label) : mesh.length - 1),
    spread: 0.7,
    caption: numbered ? `${name} (${labels.map((it, i) => `${i + 1}: ${it}`).join("; ")})` : name,
  };
}

// A pixel for each mesh point, shaded over three orders of magnitude.
function shading(density) {
  const canvas = Object.assign(html("canvas"), {
    width: density.length,
    height: density[0].length,
  });
  const pen = canvas.getContext("2d");
  const peak = Math.max(...density.map((column) => Math.max(...column)));
  density.forEach((column, i) =>
    column.forEach((height, j) => {
      pen.fillStyle = `rgb(47 127 214 / ${clamped(1 + Math.log10(height / peak) / 3, 0, 1) ** 1.5 || 0})`;
      pen.fillRect(i, canvas.height - 1 - j, 1, 1);
    }),
  );
  return canvas;
}

function drawPair({ fields, density }, records) {
  const [across, up] = fields.map(sideOf);
  const picture = shading(density);
  const evenly = (index, stride) => ((index * stride) % 1) - 0.5;
  const dots = records.map(([x, y, isAlert], i) => ({
    x: across.place(x) + across.spread * evenly(i, 0.618),
    y: up.place(y) + up.spread * evenly(i, 0.755),
    isAlert,
  }));
  const drawPicture = ({ ctx, bbox }) => {
    ctx.imageSmoothingEnabled = fields.every(isNumeric);
    ctx.drawImage(picture, bbox.left, bbox.top, bbox.width, bbox.height);
  };
  const options = {
    scales: { x: across.scale, y: up.scale },
    axes: [across.axis, up.axis],
    series: [{}, plainSeries({ paths: () => null })],
    hooks: { draw: [drawPicture, (plot) => drawDots(plot, dots)] },
  };
  replot($("density"), options, [across.scale.range, up.scale.range]);
  return [
    note(`Across: ${across.caption}. Up: ${up.caption}.`),
    note(
      `Blue: the model, over three orders of magnitude. Dots: ${counted(records.length, "recent record")}. Red: alerts, at the edge if beyond it.`,
    ),
  ];
}

function hideDensity() {
  clearPlot($("density"));
  $("density").hidden = true;
}

// Returns what to show below the plot. `marked` is a finding, whose value gets a label.
function drawDensity(marginal, records, marked) {
  if (marginal.fields.length === 2) return drawPair(marginal, records);
  return (isNumeric(marginal.fields[0]) ? drawNumeric : drawCategorical)(marginal, records, marked);
}
