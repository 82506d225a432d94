// Counts, shares, durations and findings as text. Exact values and UTC times come from band.js.

const whole = (value) => Math.round(value).toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (share) => `${(100 * share).toFixed(share < 0.095 ? 1 : 0)}%`;
const sortedNames = (names) => names.toSorted(new Intl.Collator("en", { numeric: true }).compare);

function duration(seconds) {
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  const pair = (large, unit, small, smallUnit) =>
    `${large} ${unit}${small ? ` ${small} ${smallUnit}` : ""}`;
  if (minutes < 1) return `${Math.max(Math.floor(seconds), 0)} s`;
  if (hours < 1) return `${minutes} min`;
  return hours < 24
    ? pair(hours, "h", minutes % 60, "min")
    : pair(Math.floor(hours / 24), "d", hours % 24, "h");
}

// Of a time on the daemon's clock.
const ago = (time) => `${duration(daemon.now - time)} ago`;

// `cpu 12,345 is high; expected 2,900 to 3,100`
function finding({ name, value, direction, expected: { low, high, probabilities } }) {
  const likeliest = Object.keys(probabilities ?? {}).sort(
    (a, b) => probabilities[b] - probabilities[a],
  );
  const usual = probabilities ? likeliest.slice(0, 2).join(" or ") : chartRange(low, high);
  const verdict = html("b", chartValue(value, low, high));
  return html(
    "div.finding",
    html("b", name),
    " ",
    verdict,
    ` is ${direction}`,
    usual && `; expected ${usual}`,
  );
}

// The fields most to blame. The first is always named, even if it is ordinary by itself.
function findings(fields, silent, most) {
  const odd = fields.filter((it, i) => !i || it.direction !== "ordinary");
  if (silent) return [html("div.finding", html("b", "Silent"), ": it stopped reporting")];
  const more = odd.length > most && note(`and ${counted(odd.length - most, "more field")}`);
  return [...odd.slice(0, most).map(finding), more];
}
