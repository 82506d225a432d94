// `#/`: the open incidents, and then the resolved ones.

const REASONS = {
  recovered: "recovered",
  became_normal: "became normal",
  accepted: "accepted",
  expired: "expired",
};

// By the feed's own times where it has them.
function lasted({ time, resolved, received, ended }) {
  return duration(time !== null && resolved !== null ? resolved - time : ended - received);
}

function incidentRow(incident) {
  const { incident: number, name, key, state, time, received, ended, reason } = incident;
  const href = incidentHref(number);
  const age = state === "open" ? `opened ${ago(received)}` : `${REASONS[reason]} ${ago(ended)}`;
  return html(
    `div.row.incident.${state}`,
    { "data-id": number, "data-href": href },
    html(
      "div",
      html("a.name", { href }, key ? name || "(no name)" : `Incident ${number}`),
      key && note(`Incident ${number}`),
    ),
    html("div", findings(incident.fields, incident.silent, 2)),
    html(
      "div",
      html("div.age", age),
      note(state === "open" ? chartTime(time ?? received) : `lasted ${lasted(incident)}`),
    ),
  );
}

// What to say where no incident is open. It is calm only if one could have opened.
function noneOpen(search) {
  if (search) return note(`No open incident has “${search}” in its key.`);
  if (!daemon.ready) return note("Incidents can open once the warm-up is over.");
  if (inMaintenance(null)) return note("None can open during the maintenance.");
  const watched =
    daemon.keyed && daemon.keys.active ? ` of ${counted(daemon.keys.active, "key")}` : "";
  return html(
    "p.calm",
    html("b", "No incident is open."),
    `Watching ${counted(daemon.fields.length, "field")}${watched}.`,
  );
}

async function showIncidents(ask, { choices }) {
  if (daemon.replica) return [html("p", REPLICA_NOTE), link("#/model", "See the model")];
  const search = choices.get("search") ?? "";
  const list = async (state) => {
    const offset = offsetOf(choices, state);
    const { incidents, total } = await ask("v1/incidents", {
      state,
      search,
      offset,
      limit: PAGE_SIZE,
    });
    return { incidents, total, pager: pager(state, offset, incidents.length, total) };
  };
  const [open, resolved] = await Promise.all([list("open"), list("resolved")]);
  const ended = new Set(resolved.incidents.map((it) => it.incident)); // perhaps between the two answers
  $("incident-search").hidden = !daemon.keyed;
  // Both lists have one parent, so that a row that resolves is still the same row.
  fill(
    $("incidents"),
    html("h2", open.total ? counted(open.total, "open incident") : "Open incidents"),
    open.incidents.filter((it) => !ended.has(it.incident)).map(incidentRow),
    !open.total && noneOpen(search),
    open.pager,
    resolved.total > 0 && html("h2", "Recently resolved"),
    resolved.incidents.map(incidentRow),
    resolved.pager,
  );
}
