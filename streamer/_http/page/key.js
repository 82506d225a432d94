// `#/keys/NAME`: a key's history against its bands, its forecast, and its incidents.
// A feed without keys has this view at `#/keys`, where the key is null.

const MOST_CHARTS = 8;
const FORECAST_LEVELS = ["0.1", "0.5", "0.9"];
const keyCharts = new BandCharts($("key-charts"));

// By default a quarter of the time that the history spans, or an hour if there is none.
function horizonFor(series, choices) {
  const span = Math.max(0, ...series.map(({ times }) => times.at(-1) - times[0] || 0));
  return choices.get("horizon") || `${Math.ceil(span / 4) || 3600}s`;
}

async function loadForecast(ask, key, series, choices) {
  const horizon = horizonFor(series, choices);
  if (!daemon.time || !series.length || horizon === "none") return null;
  const query = {
    key,
    horizon,
    fields: series.map((it) => it.name),
    quantiles: FORECAST_LEVELS.join(),
  };
  return ask("v1/forecast", query).catch(asAnswer);
}

function forecastOf(forecast, name) {
  const quantiles = forecast?.fields?.find((it) => it.name === name)?.quantiles;
  if (!quantiles) return null;
  const [low, median, high] = FORECAST_LEVELS.map((level) => quantiles[level]);
  return { times: forecast.times, low, median, high };
}

function keyNote(series, forecast) {
  if (!series.length) return "Choose a field.";
  if (!daemon.time) return `${BAND_NOTE} A forecast needs --time.`;
  if (forecast?.refusal) return `${BAND_NOTE} There is no forecast: ${forecast.refusal}.`;
  return forecast ? `${BAND_NOTE} The violet band is the forecast, from 10% to 90%.` : BAND_NOTE;
}

function keyState(key, open) {
  if (inMaintenance(key) || inMaintenance(null)) return "maintenance";
  if (!open) return "ok";
  return open.silent ? "silent" : "incident";
}

async function showKey(ask, { name, choices }) {
  if (!daemon.ready) return [html("p", "Histories begin once the warm-up is over.")];
  const key = daemon.keyed ? name : null;
  const numeric = daemon.fields.filter((it) => it.kind === "numeric").map((it) => it.name);
  const chosen = chosenFields(choices)
    ?.filter((it) => numeric.includes(it))
    .slice(0, MOST_CHARTS);
  const [history, { incidents, total }] = await Promise.all([
    ask("v1/history", { key, fields: chosen }).catch(asAnswer),
    ask("v1/incidents", { key, limit: MOST_MATCHES }),
  ]);
  if (history.refusal)
    return key === null ? [html("p", history.refusal)] : unknownKey(ask, key, keyHref);

  const series = chosen?.length === 0 ? [] : history.series;
  const shown = series.map((it) => it.name);
  if (!chosen && shown.length) rewriteAddress({ field: shown }); // the strangest change with each record
  const forecast = await loadForecast(ask, key, series, choices);
  const open = incidents.find((it) => it.state === "open");
  const offered = history.fields.length ? history.fields : numeric;
  const more =
    total > incidents.length &&
    html("div.pager", link(`#/${queryOf({ search: key })}`, `All ${whole(total)}`));

  fill(
    $("key-title"),
    html("h2.title", key ?? "Fields"),
    !daemon.replica && badge(keyState(key, open)),
  );
  fill(
    $("key-actions"),
    link(modelHref({ key, field: shown.slice(0, 1) }), "Density"),
    maintenanceControls(key),
  );
  fill($("key-fields"), fieldChips(offered, shown, MOST_CHARTS, choices.get("find") ?? ""));
  fill($("key-note"), keyNote(series, forecast));
  fillOrHide(
    $("key-incidents"),
    total > 0 && html("h2", "Incidents"),
    incidents.map(incidentRow),
    more,
  );
  $("horizon").hidden = !daemon.time;
  $("key-view").hidden = false; // a chart takes its size from a place that is shown
  keyCharts.draw(key, series, (it) => ({
    axis: history.axis,
    forecast: forecastOf(forecast, it.name),
  }));
}
