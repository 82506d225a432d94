// Parts that several views use.

const PAGE_SIZE = 50;
const MOST_CHIPS = 200;
const MOST_MATCHES = 10;

// Links to the pages of a list, whose offset is the address's choice `name`.
function pager(name, offset, shown, total) {
  if (!offset && shown >= total) return null;
  const to = (target, text) =>
    html("a", { href: hrefWith({ [name]: target || null }), "data-id": text }, text);
  const place = shown
    ? `${whole(offset + 1)} to ${whole(offset + shown)} of ${whole(total)}`
    : "This page is past the end.";
  const previous = offset > 0 && to(shown ? Math.max(offset - PAGE_SIZE, 0) : 0, "Previous");
  return html(
    "div.pager",
    { "data-id": name },
    html("span", place),
    previous,
    offset + shown < total && to(offset + shown, "Next"),
  );
}

// Sorted links that add a field to the `chosen`, or take it away. Beyond `most`, the oldest goes.
function fieldChips(names, chosen, most, search) {
  const matches = sortedNames(names).filter((it) =>
    it.toLowerCase().includes(search.toLowerCase()),
  );
  const chip = (name) => {
    const active = chosen.includes(name);
    const field = active ? chosen.filter((it) => it !== name) : [...chosen, name].slice(-most);
    const href = hrefWith({ field: field.length ? field : "" });
    return html("a", { href, "data-id": name, "aria-current": active }, name);
  };
  const shown = new Set([...matches.slice(0, MOST_CHIPS), ...chosen]);
  return [
    ...sortedNames([...shown]).map(chip),
    matches.length > MOST_CHIPS &&
      note(`Search to find the other ${whole(matches.length - MOST_CHIPS)}.`),
    search && !matches.length && note(`No field has “${search}” in its name.`),
  ];
}

// Those of the address; null if it says nothing of them. `field=` alone chooses none.
const chosenFields = (choices) =>
  choices.has("field") ? [...new Set(choices.getAll("field"))].filter(Boolean) : null;

// A message for a key that does not exist, with links to those that have it in their names.
async function unknownKey(ask, name, hrefOf) {
  const { keys, total } = await ask("v1/keys", { search: name, limit: MOST_MATCHES });
  return [
    html(
      "p",
      `There is no key “${name}”. `,
      total ? "These have it in their names:" : "None has it in its name.",
    ),
    ...sortedNames(keys.map((it) => it.name)).map((it) => html("p", link(hrefOf(it), it))),
    total > keys.length &&
      html("p", link(`#/keys${queryOf({ search: name })}`, `All ${whole(total)} matches`)),
  ];
}

// A band chart for each of a list of series, kept from one answer to the next.
class BandCharts {
  #charts = [];
  #drawn = "";

  constructor(place) {
    this.place = place;
  }

  // `subject` is whose series they are. `optionsOf(series)` gives the options of `bandChart`.
  draw(subject, list, optionsOf) {
    const drawn = JSON.stringify([subject, list.map((it) => it.name)]);
    if (drawn === this.#drawn)
      return list.forEach((it, i) => this.#charts[i].update(it, optionsOf(it)));
    const earlier = this.#charts;
    this.#charts = list.map((it) => bandChart(this.place, it, optionsOf(it)));
    this.#drawn = drawn;
    for (const chart of earlier) chart.destroy();
  }
}

const BAND_NOTE =
  "The line is the value. The blue band is what was expected, from 1% to 99%, " +
  "so a few red dots outside it are ordinary.";
const REPLICA_NOTE = "This is a replica. Incidents are on its publisher's page.";
