import { needsAttention, renderBreakers } from "./breakers.js";
import { byId, fieldsOf, setFigure, setOptional, setText } from "./dom.js";
import { clock, count, plural, sum } from "./format.js";
import { History, messagesIn, queueKey } from "./history.js";
import { enableOrders } from "./orders.js";
import { renderProcesses, renderQueues } from "./tables.js";

const POLL_INTERVAL = 1000;
const REQUEST_TIMEOUT = 20_000;

const history = new History();
const summary = fieldsOf(byId("summary"));
const problems = { fleet: "", queues: "" };
let fleet; // the last good reading, which stays on show while there is no newer one
let queues;
let stale = false;

async function request(route, options) {
  // Unlike a relative URL, this one leaves out a password in the address bar, which fetch refuses.
  const url = new URL(route, location.origin + location.pathname);
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(REQUEST_TIMEOUT) });
  if (!response.ok) throw new Error((await response.text()).trim().slice(0, 500) || `Status ${response.status}`);
  return response.json();
}

async function readFleet() {
  try {
    const reading = await request("fleet");
    problems.fleet = reading.problem ? `Redis could not be read${reading.breakers ? " in full" : ""}: ${reading.problem}` : "";
    stale = !reading.breakers;
    if (stale) {
      fleet ??= { ...reading, breakers: [], unread: true };
    } else {
      fleet = reading;
      history.addBreakers(fleet.breakers, Date.parse(fleet.now));
    }
  } catch (error) {
    problems.fleet = `The dashboard's server does not answer: ${error.message}`;
    stale = true;
  }
}

async function readQueues() {
  try {
    queues = await request("queues");
    problems.queues = "";
    history.addQueues(queues, Date.now());
  } catch (error) {
    problems.queues = `The queues could not be read: ${error.message}`;
  }
}

// poll rests while the tab is hidden, so that a forgotten one costs nothing.
async function poll(read) {
  for (;;) {
    while (document.hidden) await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    await read();
    render();
    await new Promise((wake) => setTimeout(wake, POLL_INTERVAL));
  }
}

function render() {
  const now = fleet && Date.parse(fleet.now);
  setOptional(byId("problem"), problems.fleet || problems.queues);
  document.body.dataset.feed = stale ? "stale" : fleet ? "live" : "";
  if (stale) {
    document.title = "No data · sqsbreaker";
    setText(byId("pulse"), fleet && !fleet.unread ? `As of ${clock(now)}` : "No data");
  } else if (fleet) {
    setText(byId("pulse"), "Live");
  }
  if (!fleet) return;

  const view = {
    fleet, queues, history, now,
    range: byId("range").querySelector(":checked").value * 1000,
    workers: fleet.shared ? fleet.processes?.flatMap((p) => p.workers ?? []) : undefined,
  };
  byId("main").hidden = false;
  for (const id of ["summary", "breakers-section", "processes-section"]) byId(id).classList.toggle("stale", stale);
  byId("queues-section").classList.toggle("stale", Boolean(problems.queues));
  byId("read-only").hidden = fleet.allow_orders;
  renderSummary(view);
  renderBreakers(view);
  renderQueues(view);
  renderProcesses(view);
}

function renderSummary({ workers }) {
  const { breakers, processes } = fleet;
  const open = breakers.filter((b) => b.state !== "closed");
  const bypassed = breakers.filter(needsAttention).length - open.length;
  const degraded = processes?.filter((p) => p.degraded).length;

  byId("summary").dataset.state = open.length ? "open" : bypassed || degraded ? "half-open" : breakers.length ? "closed" : "";
  setText(summary.verdict, verdict(open, breakers.length));
  setText(summary.detail, [
    !fleet.unread && plural(breakers.length, "breaker"),
    bypassed && `${count(bypassed)} bypassed`,
    queues && plural(queues.length, "queue"),
    workers && plural(processes.length, "process", "processes"),
    degraded && `${count(degraded)} degraded`,
  ].filter(Boolean).join(" · "));
  if (!stale) document.title = open.length ? `${count(open.length)} open · sqsbreaker` : "sqsbreaker";

  // Several queues may share one dead-letter queue, and it may have a row of its own.
  const deadLetters = new Map(queues?.filter((q) => q.dead_letter).map((q) => [queueKey(q.dead_letter), q.dead_letter]));
  const measured = (list) => (list?.some((q) => q.depth) ? list.filter((q) => q.depth) : undefined);
  const totals = {
    queued: sum(measured(queues?.filter((q) => !deadLetters.has(queueKey(q)))), (q) => q.depth.visible),
    running: sum(workers, (w) => w.running),
    held: sum(workers, (w) => w.held),
    dead: sum(measured([...deadLetters.values()]), messagesIn),
  };
  for (const [name, n] of Object.entries(totals)) setFigure(summary[name], n, count(n));
}

function verdict(open, total) {
  if (fleet.unread) return "The breakers' state is unknown";
  if (total === 0) return "No breakers yet";
  if (open.length === 0) return "All breakers are closed";
  return open.length === 1 ? `${open[0].name} is open` : `${count(open.length)} breakers are open`;
}

byId("range").addEventListener("change", render);
byId("filter").addEventListener("input", render);
enableOrders(async (order) => {
  await request("orders", { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(order) });
  await readFleet();
  render();
});
poll(readFleet);
poll(readQueues);
