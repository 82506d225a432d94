// The model's plots, which are made anew from each answer.

const plots = new Map(); // by the element that holds it

function clearPlot(box) {
  plots.get(box)?.destroy();
  plots.delete(box);
}

function replot(box, options, data) {
  clearPlot(box);
  box.hidden = false;
  plots.set(
    box,
    chartIn(box, { cursor: { show: false }, padding: [12, 16, 0, 0], ...options }, data),
  );
}

const plainSeries = (style) => ({ points: { show: false }, ...style });
const fixedScale = (low, high) => ({ time: false, range: [low, high] });
