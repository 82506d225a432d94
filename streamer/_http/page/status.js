// What every view shows: the daemon's state, its counts, and notices of what is not as usual.

const MOST_WINDOWS = 3;

let daemon = null; // the latest `/v1/model` and `/page/status`, as one object

async function loadStatus(ask) {
  const [model, status] = await Promise.all([ask("v1/model"), ask("page/status")]);
  const before = daemon;
  daemon = { ...model, ...status, ready: model.state === "ready", keyed: status.key.length > 0 };
  const rate =
    before && daemon.now > before.now
      ? Math.max(0, daemon.records - before.records) / (daemon.now - before.now)
      : null;
  const counts = {
    Records: whole(daemon.records),
    "Per second": rate === null ? "–" : chartNumber(rate, Infinity, 2),
  };
  fill(
    $("facts"),
    facts({ ...counts, Rejected: whole(daemon.rejected), Fields: whole(daemon.fields.length) }),
  );
  fill($("notices"), notices());
  drawWarmUp();
}

function notices() {
  const notice = (id, ...children) => html("div.notice.heading", { "data-id": id }, ...children);
  const windows = daemon.maintenance.map(({ key, until }) => {
    const who =
      key === null
        ? daemon.keyed
          ? "All keys are"
          : "The feed is"
        : [link(keyHref(key), key), " is"];
    return notice(
      `window ${key}`,
      html("span", who, ` in maintenance until ${chartTime(until)}.`),
      endMaintenanceButton(key),
    );
  });
  const more = windows.length - MOST_WINDOWS;
  return [
    ...Object.entries(daemon.problems).map(([part, cause]) =>
      html("p.notice.alarm", `${part}: ${cause}`),
    ),
    daemon.paused && notice("paused", "Learning is paused."),
    ...windows.slice(0, MOST_WINDOWS),
    more > 0 &&
      notice(
        "more",
        link("#/keys?state=maintenance", `${counted(more, "more maintenance window")}`),
      ),
  ];
}

function drawWarmUp() {
  const done = daemon.records % daemon.warm_up;
  $("warming").hidden = daemon.ready;
  Object.assign($("progress"), { max: daemon.warm_up, value: done });
  fill(
    $("warming-note"),
    daemon.replica ? "Waiting for the publisher's model." : `${done} of ${daemon.warm_up} records`,
  );
}

function drawState(state) {
  $("state").dataset.state = state;
  fill($("state"), state);
}

// Says so if any of the pollers has failed or is late.
function drawFreshness(pollers) {
  const failed = pollers.find((it) => it.failure);
  const age = failed?.succeeded
    ? `What is shown is old: it is from ${chartTime(failed.succeeded)}.`
    : "Nothing is known yet.";
  fillOrHide($("stale"), failed && `${failed.failure.message}. ${age}`);
  if (failed) drawState("stale");
  else if (daemon) drawState(daemon.paused ? "paused" : daemon.state);
  document.title = `${failed ? "(stale) " : daemon?.open ? `(${daemon.open}) ` : ""}anydensity`;
}

function drawTabs(current) {
  const tab = (section, href, ...text) =>
    html("a", { href, "aria-current": section === current && "page" }, ...text);
  fill(
    $("tabs"),
    tab(
      "incidents",
      "#/",
      "Incidents",
      daemon.open > 0 && html("span.alarm", ` ${whole(daemon.open)}`),
    ),
    tab("keys", "#/keys", daemon.keyed ? "Keys" : "Fields"),
    tab("model", "#/model", "Model"),
  );
}
