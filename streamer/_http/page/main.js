// Chooses the view for the address, keeps it fresh, and handles the reader's input.

const TYPING_PAUSE = 200; // milliseconds
const QUESTION_PATIENCE = 15_000; // for views that put questions to the density, which can be slow

// `show(ask, address)` fills the element `id`, or returns a message to show in its place.
const VIEWS = {
  incidents: { id: "incidents-view", tab: "incidents", show: showIncidents },
  incident: { id: "incident-view", tab: "incidents", show: showIncident },
  keys: { id: "keys-view", tab: "keys", show: showKeys },
  key: { id: "key-view", tab: "keys", show: showKey, patience: QUESTION_PATIENCE },
  model: { id: "model-view", tab: "model", show: showModel, patience: QUESTION_PATIENCE },
  unknown: {
    show: async () => [html("p", "There is nothing at this address."), link("#/", "All incidents")],
  },
};

function viewOf({ section, name }) {
  if (section === "" || section === "incidents") return name ? VIEWS.incident : VIEWS.incidents;
  if (section === "keys") return name === null && daemon.keyed ? VIEWS.keys : VIEWS.key;
  return section === "model" ? VIEWS.model : VIEWS.unknown;
}

// Shows the view with this id, or else the message.
function reveal(id, message) {
  for (const view of document.querySelectorAll(".view")) view.hidden = view.id !== id;
  fillOrHide($("message"), message);
}

const viewPoller = new Poller(async (ask) => {
  const address = currentAddress();
  const view = viewOf(address);
  const message = await view
    .show(ask, address)
    .catch((error) => [html("p", asAnswer(error).refusal)]);
  reveal(message ? null : view.id, message);
  drawIgnored(view === VIEWS.model || !daemon.ready);
}, onPolled);

let statusLoaded = false;

async function showStatus(ask) {
  const wasReady = daemon?.ready;
  await loadStatus(ask);
  drawTabs(viewOf(currentAddress()).tab);
  [$("login").hidden, $("main").hidden] = [true, false];
  if (!statusLoaded || wasReady !== daemon.ready) openAddress();
  statusLoaded = true;
}

// The status has a poller of its own, so that a slow view does not delay the sign of a hung daemon.
// It keeps a hidden tab's title true.
const statusPoller = new Poller(showStatus, onPolled, { whileHidden: true });

function onPolled(failure) {
  if (failure instanceof Locked) lock();
  else drawFreshness([statusPoller, viewPoller]);
}

// The status first, and then the view, which depends on it.
function refresh() {
  statusLoaded = false;
  statusPoller.start();
}

let openPath = null;

function openAddress() {
  const address = currentAddress();
  const view = viewOf(address);
  const path = JSON.stringify([view.id, address.name]);
  if (path !== openPath) {
    reveal(null, note("Loading…")); // never one key's or incident's data under another's address
    fillOrHide($("outcome"));
    scrollTo(0, 0);
    viewPoller.succeeded = null;
    openPath = path;
  }
  for (const input of document.querySelectorAll("[data-choice]")) {
    const value = address.choices.get(input.dataset.choice) ?? "";
    if (input.value !== value) input.value = value;
  }
  drawTabs(view.tab);
  viewPoller.start(view.patience);
}

function lock() {
  for (const poller of [statusPoller, viewPoller]) {
    poller.stop();
    poller.failure = null;
  }
  if (sessionStorage.getItem("token")) fill($("login-note"), "That token is wrong.");
  sessionStorage.removeItem("token");
  statusLoaded = false;
  for (const id of ["tabs", "facts", "notices"]) fill($(id));
  [$("login").hidden, $("stale").hidden, $("main").hidden] = [false, true, true];
  drawState("locked");
  $("token").focus();
}

$("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem(
    "token",
    $("token")
      .value.trim()
      .replace(/[^!-~]/g, "?"),
  );
  $("token").value = "";
  refresh();
});

let typing;
$("main").addEventListener("input", ({ target }) => {
  if (!target.dataset.choice) return;
  rewriteAddress({
    [target.dataset.choice]: target.value || null,
    offset: null,
    open: null,
    resolved: null,
  });
  clearTimeout(typing);
  typing = setTimeout(openAddress, TYPING_PAUSE);
});

document.addEventListener("click", ({ target }) => {
  const row = target.closest("[data-href]");
  if (target.dataset.action) perform(target).then(refresh);
  else if (row && !target.closest("a") && !holdsSelection(row)) location.hash = row.dataset.href;
});

addEventListener("hashchange", () => daemon && $("login").hidden && openAddress());
document.addEventListener(
  "visibilitychange",
  () => !document.hidden && $("login").hidden && refresh(),
);
refresh();
