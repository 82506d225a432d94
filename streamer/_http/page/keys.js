// `#/keys`: one page of the keys, strangest first.

let listedKeys = { address: null, keys: [] };

function keyRow({ name, state, surprise, last_seen: seen, incident }) {
  const href = keyHref(name);
  const cell = (label, text) => html("div", html("span.label", `${label} `), text);
  const known = !daemon.replica || state === "silent"; // a replica hears of no incidents
  const shown = known ? badge(state) : "–";
  return html(
    "div.row.key",
    { "data-id": name, "data-href": href },
    html("div", html("a.name", { href }, name || "(no name)")),
    html("div", incident === null ? shown : link(incidentHref(incident), shown)),
    cell("Surprise", surprise === null ? "–" : surprise.toFixed(1)),
    cell("Last seen", seen === null ? "–" : chartTime(seen)),
  );
}

// Each record changes the order, so it is held while the reader points at a row or selects in one.
function inSteadyOrder(keys) {
  const pointing =
    matchMedia("(hover: hover)").matches && $("keys").querySelector("[data-href]:hover");
  if (listedKeys.address === location.hash && (pointing || holdsSelection($("keys")))) {
    const fresh = new Map(keys.map((it) => [it.name, it]));
    keys = listedKeys.keys.map((it) => fresh.get(it.name) ?? it);
  }
  listedKeys = { address: location.hash, keys };
  return keys;
}

async function showKeys(ask, { choices }) {
  const [search, offset] = [choices.get("search") ?? "", offsetOf(choices, "offset")];
  const state = choices.get("state") || null;
  const { keys, total } = await ask("v1/keys", { search, state, offset, limit: PAGE_SIZE });
  const headings = [daemon.key.join(", "), "State", "Surprise", "Last seen"].map((it) =>
    html("div", it),
  );
  const none = search
    ? `No key${state ? " in that state" : ""} has “${search}” in its name.`
    : state
      ? "No key is in that state."
      : "No key is known here.";
  fill($("keys-actions"), maintenanceControls(null));
  fill(
    $("keys"),
    html("h2", `${counted(total, "key")}, strangest first`),
    total ? html("div.row.key.note", headings) : note(none),
    inSteadyOrder(keys).map(keyRow),
    pager("offset", offset, keys.length, total),
  );
}
