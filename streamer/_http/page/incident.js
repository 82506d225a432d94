// `#/incidents/N`: one incident, with its fields against their expected bands.

const MOST_FINDINGS = 6;
const incidentCharts = new BandCharts($("incident-charts"));

function incidentFacts(incident) {
  const { since, time, resolved, received, ended, reason, surprise } = incident;
  return facts({
    "Estimated start": since !== null && chartTime(since),
    Opened: chartTime(time ?? received),
    [ended === null ? "Open for" : "Lasted"]:
      ended === null ? duration(daemon.now - received) : lasted(incident),
    Resolved: ended !== null && `${chartTime(resolved ?? ended)}, ${REASONS[reason]}`,
    Surprise: surprise !== null && chartNumber(surprise, Infinity, 3),
  });
}

function incidentFindings({ opening, fields, silent }) {
  const first = html(
    "div",
    note("When it opened"),
    findings(opening, !opening.length, MOST_FINDINGS),
  );
  const changed =
    JSON.stringify(opening) !== JSON.stringify(fields) && (silent || fields.length > 0);
  return [
    first,
    changed && html("div", note("At its last update"), findings(fields, silent, MOST_FINDINGS)),
  ];
}

async function showIncident(ask, { name: number }) {
  const incident = /^\d+$/.test(number) && (await ask(`v1/incidents/${number}`).catch(asAnswer));
  if (!incident || incident.refusal) {
    const why = daemon.replica
      ? REPLICA_NOTE
      : `There is no incident ${number}, or it is no longer kept.`;
    return [html("p", why), link("#/", "All incidents")];
  }
  const { state, axis, span, series, opening } = incident;
  const key = incident.key ? incident.name : null;
  const title = html("h2.title", `Incident ${incident.incident}`, key !== null && `: ${key}`);
  const history = link(
    keyHref(key, { field: series.map((it) => it.name) }),
    daemon.time ? "History and forecast" : "History",
  );
  const density =
    opening.length > 0 &&
    link(modelHref({ field: opening[0].name, key, incident: number }), "Density");
  fill($("incident-title"), title, badge(state));
  fill($("incident-actions"), history, density, acceptButton(incident), maintenanceControls(key));
  fill(
    $("incident-summary"),
    incidentFindings(incident),
    html("dl.facts", incidentFacts(incident)),
  );
  fill(
    $("incident-note"),
    series.length ? BAND_NOTE : "No numeric values are kept for this incident.",
  );
  $("incident-view").hidden = false; // a chart takes its size from a place that is shown
  incidentCharts.draw(incident.id, series, () => ({ axis, span }));
}
