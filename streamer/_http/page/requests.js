// Requests to the daemon. Addresses are relative, so a proxy may add a prefix.

const TIMEOUT = 30_000; // milliseconds
const INTERVAL = 2000;

class Locked extends Error {} // the token is missing or wrong
class Refusal extends Error {} // the daemon works, and says why it has no answer

async function request(method, route, query, signal) {
  const token = sessionStorage.getItem("token");
  let reply, body;
  try {
    reply = await fetch(route + queryOf(query), {
      method,
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      signal: AbortSignal.any([AbortSignal.timeout(TIMEOUT), signal].filter(Boolean)),
    });
    body = await reply.text();
  } catch {
    throw new Error("The daemon does not answer");
  }
  signal?.throwIfAborted();
  const answer = parsed(body); // a proxy's errors are not JSON
  const detail = typeof answer?.detail === "string" ? answer.detail : "";
  if (reply.ok && answer) return answer;
  if (reply.status === 401) throw new Locked("The token is missing or wrong");
  if (detail && ([404, 409, 414, 422].includes(reply.status) || detail.startsWith("warming up")))
    throw new Refusal(detail);
  if (reply.ok) throw new Error(`/${route} did not answer with data`);
  throw new Error(`/${route} answered ${reply.status}${detail && ` (${detail})`}`);
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

// For `.catch`: a refusal becomes the answer `{refusal}`, to be shown in place of the data.
function asAnswer(error) {
  if (error instanceof Refusal) return { refusal: error.message };
  throw error;
}

// Runs `work(ask)` again and again. Slow work runs less often, and in a hidden tab only if asked.
// `failure` says why the last run failed, or that this one is late; `onChange` hears of each.
class Poller {
  failure = null;
  succeeded = null; // in Unix seconds
  #timer;
  #run = new AbortController();

  constructor(work, onChange, { whileHidden = false } = {}) {
    Object.assign(this, { work, onChange, whileHidden });
  }

  stop() {
    clearTimeout(this.#timer);
    this.#run.abort();
  }

  // Runs now, and drops the answers that an earlier run waits for. It is late after `patience` ms.
  async start(patience = 3000) {
    this.stop();
    const { signal } = (this.#run = new AbortController());
    const began = performance.now();
    this.#timer = setTimeout(
      () => this.#report(this.failure ?? new Error("The daemon does not answer")),
      patience,
    );
    let failure = null;
    try {
      await this.work((route, query = {}) => request("GET", route, query, signal));
    } catch (error) {
      failure = error;
    }
    if (signal.aborted) return;
    clearTimeout(this.#timer);
    const rest = failure
      ? INTERVAL
      : Math.min(Math.max(INTERVAL, 3 * (performance.now() - began)), patience);
    if (this.whileHidden || !document.hidden)
      this.#timer = setTimeout(() => this.start(patience), rest);
    if (!failure) this.succeeded = Date.now() / 1000;
    this.#report(failure);
  }

  #report(failure) {
    this.failure = failure;
    this.onChange(failure);
  }
}
