// The grid that best explains the target, as a table of its cells.

const MOST_CELLS = 50;
const MOST_CLASSES = 8;
const MOST_LABELS = 5;

// Bounds have four digits, or as many as tell the closest two apart.
function intervalTexts({ cuts, parts, missing }) {
  const closest = Math.min(...cuts.slice(1).map((cut, i) => cut - cuts[i]));
  const bounds = cuts.map((cut) => chartNumber(cut, closest / 10, 4));
  const between = bounds.slice(1).map((bound, i) => `${bounds[i]} to ${bound}`);
  const texts = cuts.length
    ? [`up to ${bounds[0]}`, ...between, `over ${bounds.at(-1)}`]
    : ["any value"];
  if (parts.length > texts.length) return ["(missing)", ...texts];
  return texts.map((text, i) => (i === missing ? `${text}, or missing` : text));
}

function groupText(group) {
  const labels = group.slice(0, MOST_LABELS).map((it) => it ?? "(missing)");
  const more = group.length > MOST_LABELS ? ` and ${whole(group.length - MOST_LABELS)} more` : "";
  return labels.join(", ") + more || "(other)";
}

function gridContent(grid) {
  if (grid.refusal) return [note(grid.refusal)];
  if (!grid.fields.length) return [note("No field tells anything about it yet.")];
  const texts = grid.fields.map((field) => field.groups?.map(groupText) ?? intervalTexts(field));
  const classes = Object.keys(grid.classes)
    .sort((a, b) => grid.classes[b] - grid.classes[a])
    .slice(0, MOST_CLASSES);
  const rows = grid.cells
    .slice(0, MOST_CELLS)
    .map((cell) => [
      ...cell.parts.map((part, i) => texts[i][part] ?? "(missing)"),
      whole(cell.records),
      ...classes.map((name) => percent(cell.counts[name] / cell.records || 0)),
    ]);
  return [
    table([...grid.fields.map((it) => it.name), "Records", ...classes], rows),
    grid.cells.length > MOST_CELLS &&
      note(`The ${MOST_CELLS} fullest of ${whole(grid.cells.length)} cells.`),
  ];
}
