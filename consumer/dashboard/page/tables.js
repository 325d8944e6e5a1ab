import { drawPlot } from "./charts.js";
import { byId, setFigure, setOptional, setText, syncList } from "./dom.js";
import { count, duration, sum } from "./format.js";
import { messagesIn, queueKey } from "./history.js";

// Even an idle process reports every 30 s.
const SILENT_AFTER = 40_000;

const setCount = (el, n) => setFigure(el, n, count(n));

export function renderQueues(view) {
  const queues = view.queues ?? [];
  syncList(byId("queues"), "queue", queues, queueKey, (q, fields) => {
    const workers = view.workers?.filter((w) => (q.url && w.queue_url ? w.queue_url === q.url : w.queue === q.name));
    setText(fields.name, q.name);
    setOptional(fields.problem, q.problem ?? q.dead_letter?.problem);
    drawPlot(fields.plot, view.history.depths(q), ["depth"], { now: Date.now(), range: view.range, leastTop: 20 });
    setCount(fields.visible, q.depth?.visible);
    setCount(fields.inFlight, q.depth?.in_flight);
    setCount(fields.delayed, q.depth?.delayed);
    setCount(fields.held, sum(workers, (w) => w.held));
    setCount(fields.dead, q.dead_letter && messagesIn(q.dead_letter));
    fields.dead.title = q.dead_letter?.name ?? "";
  });
  byId("queues").parentElement.hidden = queues.length === 0;
  setOptional(byId("queues-note"), queuesNote(view.queues));
}

function queuesNote(queues) {
  if (!queues) return "Asking SQS…";
  if (queues.length === 0) return "No queue was named, and no live process reports one.";
  if (queues.every((q) => !q.depth && !q.problem)) return "Depths are not shown, because the dashboard has no SQS client.";
  return "";
}

export function renderProcesses({ fleet, now }) {
  const processes = fleet.processes ?? [];
  syncList(byId("processes"), "process", processes, (p) => p.id, (p, fields) => {
    const workers = p.workers ?? [];
    const total = (key) => sum(workers, (w) => w[key]);
    setText(fields.name, `${p.host}:${p.pid}`);
    const silent = now - Date.parse(p.seen_at) > SILENT_AFTER;
    setOptional(fields.condition, [p.degraded && "degraded", p.stopping && "stopping", silent && "silent"].filter(Boolean).join(", "));
    setText(fields.workers, workers.map((w) => (w.type ? `${w.queue}/${w.type}` : w.queue)).join(", "));
    fields.workers.title = fields.workers.textContent;
    setText(fields.up, duration(now - Date.parse(p.started_at)));
    setFigure(fields.running, total("running"), `${count(total("running"))} / ${count(total("concurrency"))}`);
    setCount(fields.waiting, total("waiting"));
    setCount(fields.held, total("held"));
  });
  byId("processes").parentElement.hidden = processes.length === 0;
  setOptional(byId("processes-note"), processesNote(fleet));
}

function processesNote({ shared, processes }) {
  if (!shared) return "Processes report through Redis, and this store is in memory.";
  if (!processes) return "The processes could not be read.";
  return processes.length === 0 ? "No process is running." : "";
}
