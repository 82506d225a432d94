// Draws an incident's plots once they come into view, and opens the incident that the address names.

const plotWatcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) drawPlots(target);
    }
  },
  { rootMargin: "300px" },
);

function drawPlots(box) {
  if (box.hasChildNodes() || !box.closest("details").open) return;
  plotWatcher.unobserve(box);
  const options = { axis: box.dataset.axis, span: JSON.parse(box.dataset.span) };
  for (const series of JSON.parse(box.dataset.series)) bandChart(box, series, options);
}

function openNamedIncident() {
  const named = document.getElementById(location.hash.slice(1));
  if (named instanceof HTMLDetailsElement) named.open = true;
}

for (const box of document.querySelectorAll(".plots")) {
  const details = box.closest("details");
  const watch = () => (details.open ? plotWatcher.observe(box) : plotWatcher.unobserve(box));
  details.addEventListener("toggle", watch);
  watch();
}
addEventListener("beforeprint", () => document.querySelectorAll(".plots").forEach(drawPlots));
addEventListener("hashchange", openNamedIncident);
openNamedIncident();
