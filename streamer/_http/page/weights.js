// The members' weights and the information gain over time.

const KIND_COLOURS = [
  "#2f7fd6",
  "#e69f00",
  "#009e73",
  "#cc79a7",
  "#56b4e9",
  "#d55e00",
  "#8c6bd6",
  "#8a94a3",
];
const kindsMet = new Set(); // in the order first met, so that each keeps its colour

function legendEntry(kind, colour, weight) {
  const swatch = html("span.swatch");
  swatch.style.background = colour;
  return html("span", { "data-id": kind }, swatch, `${kind} ${percent(weight)}`);
}

function drawWeights(history) {
  if (!history.length) return;
  if (history.length === 1) history = [history[0], { ...history[0], time: history[0].time + 1 }];
  const times = history.map((it) => it.time);
  const latest = history.at(-1).weights;
  const heaviest = Object.keys(latest).sort((a, b) => latest[b] - latest[a]);
  for (const kind of [...heaviest, ...history.flatMap((it) => Object.keys(it.weights))])
    kindsMet.add(kind);
  const kinds = [...kindsMet];
  const colours = kinds.map((_, i) => KIND_COLOURS[i % KIND_COLOURS.length]);

  // Each kind's area reaches from zero to its running total, so the tallest is drawn first.
  const total = ({ weights }, count) =>
    kinds.slice(0, count).reduce((sum, kind) => sum + (weights[kind] ?? 0), 0);
  const tops = kinds.map((_, i) => history.map((it) => total(it, i + 1)));
  const shares = chartNumberAxis(true, {
    values: (plot, ticks) => ticks.map((it) => `${Math.round(100 * it)}%`),
  });
  const stack = {
    scales: { x: { time: false }, y: fixedScale(0, 1) },
    axes: [chartTimeAxis(), shares],
    series: [{}, ...colours.map((fill) => plainSeries({ width: 0, fill })).reverse()],
  };
  replot($("weights"), stack, [times, ...tops.reverse()]);
  fill(
    $("legend"),
    kinds.map((kind, i) => legendEntry(kind, colours[i], latest[kind] ?? 0)),
  );

  const gains = history.map((it) => it.gain);
  const line = {
    scales: {
      x: { time: false },
      y: fixedScale(Math.min(0, ...gains), 1.1 * Math.max(0.1, ...gains)),
    },
    axes: [chartTimeAxis(), chartNumberAxis(true)],
    series: [{}, plainSeries({ width: 2, stroke: chartColours.model })],
  };
  replot($("gain"), line, [times, gains]);
}
