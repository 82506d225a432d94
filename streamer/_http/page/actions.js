// The buttons that change the daemon: accepting an incident, and maintenance windows.

const WINDOWS = {
  "30m": "30 min",
  "1h": "1 h",
  "2h": "2 h",
  "8h": "8 h",
  "24h": "24 h",
  "7d": "7 d",
};

const actionButton = (action, data, text) =>
  html("button", { "data-id": action, "data-action": action, ...data }, text);
const keyData = (key) => (key === null ? {} : { "data-key": key }); // null stands for all keys
const inMaintenance = (key) => daemon.maintenance.some((it) => it.key === key);
const endMaintenanceButton = (key) =>
  daemon.changeable && actionButton("resume", keyData(key), "End maintenance");

function acceptButton({ incident, state, silent }) {
  const text = silent ? "Accept as gone" : "Accept as normal";
  return (
    daemon.changeable &&
    state === "open" &&
    actionButton("accept", { "data-incident": incident }, text)
  );
}

function maintenanceControls(key) {
  if (!daemon.changeable || !daemon.ready) return null;
  if (inMaintenance(key)) return endMaintenanceButton(key);
  const option = ([value, text]) =>
    html("option", value === "1h" ? { value, selected: "" } : { value }, `for ${text}`);
  const lengths = Object.entries(WINDOWS).map(option);
  const text = key === null && daemon.keyed ? "Maintenance of all keys" : "Start maintenance";
  return html(
    "span.joined",
    actionButton("pause", keyData(key), text),
    html("select", { "aria-label": "Length of the maintenance" }, lengths),
  );
}

// Each gives the request for a press of its button, and a question to confirm it with, if any.
const ACTIONS = {
  accept: ({ dataset }) => ({
    route: `v1/incidents/${dataset.incident}/accept`,
    question: `Accept incident ${dataset.incident}? It is resolved, and what it shows is learned as normal.`,
  }),
  pause: ({ dataset, nextElementSibling: length }) => ({
    route: "v1/admin/pause",
    query: { key: dataset.key, for: length.value },
    question: dataset.key === undefined && `Open no incidents at all for ${WINDOWS[length.value]}?`,
  }),
  resume: ({ dataset }) => ({ route: "v1/admin/resume", query: { key: dataset.key } }),
};

async function perform(button) {
  const { route, query = {}, question } = ACTIONS[button.dataset.action](button);
  if (question && !confirm(question)) return;
  button.disabled = true;
  fillOrHide($("outcome"));
  try {
    await request("POST", route, query);
  } catch (error) {
    const verdict = error instanceof Refusal ? "That was refused" : "That may not have been done";
    fillOrHide($("outcome"), `${verdict}: ${error.message}.`);
  }
  button.disabled = false;
}
