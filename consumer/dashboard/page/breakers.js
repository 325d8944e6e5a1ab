import { drawPlot, drawTimeline } from "./charts.js";
import { byId, setFigure, setOptional, setText, syncList } from "./dom.js";
import { UNKNOWN, clock, count, duration, rate, sum } from "./format.js";

const MAX_CARDS = 48;
const FILTER_FROM = 7;

export const needsAttention = (b) => b.state !== "closed" || Boolean(b.order);

export function renderBreakers(view) {
  const all = view.fleet.breakers;
  const filter = byId("filter");
  const wanted = filter.value.trim().toLowerCase();
  const matching = all
    .filter((b) => b.name.toLowerCase().includes(wanted))
    .sort((a, b) => needsAttention(b) - needsAttention(a) || a.name.localeCompare(b.name));

  filter.hidden = all.length < FILTER_FROM && !wanted;
  syncList(byId("breakers"), "breaker", matching.slice(0, MAX_CARDS), (b) => b.name, (b, fields, card) => fillCard(b, fields, card, view));
  setOptional(byId("breakers-note"), view.fleet.unread ? "The breakers could not be read." : note(all.length, matching.length));
}

function note(total, matching) {
  if (total === 0) return "A breaker appears here once a process uses it.";
  if (matching === 0) return "No breaker's name has that text.";
  if (matching > MAX_CARDS) return `Showing ${MAX_CARDS} of ${count(matching)}. Filter to find the others.`;
  return "";
}

function fillCard(b, fields, card, view) {
  const { now, range, history } = view;
  card.dataset.name = b.name;
  card.dataset.state = b.state;
  setText(fields.name, b.name);
  setText(fields.state, { "hold-open": "held open", bypass: "bypassed" }[b.order?.action] ?? b.state);
  const changes = history.changes(b.name);
  setText(fields.status, describeState(b, now));
  setOptional(fields.order, b.order && describeOrder(b.order, now));

  const rates = history.rates(b.name, Math.max(1500, range / 60));
  const latest = history.rates(b.name, 1500).at(-1).at(-1);
  setFigure(fields.successes, latest?.success, rate(latest?.success));
  setFigure(fields.failures, latest?.failure, rate(latest?.failure));

  const workers = view.workers?.filter((w) => w.breaker === b.name);
  const total = (key) => (workers?.length ? sum(workers, (w) => w[key]) : undefined);
  setFigure(fields.running, total("running"), workers?.length ? `${count(total("running"))} / ${count(total("concurrency"))}` : UNKNOWN);
  setFigure(fields.held, total("held"), count(total("held")));

  setText(fields.scale, rate(drawPlot(fields.plot, rates, ["success", "failure"], view)));
  drawTimeline(fields.timeline, b, changes, view);
  setText(fields.from, clock(now - range));
  setText(fields.middle, clock(now - range / 2));

  fields.error.classList.toggle("nil", !b.last_error);
  setText(fields.errorAge, b.last_error ? `Last error, ${duration(now - Date.parse(b.last_error_at))} ago` : "Last error");
  setText(fields.errorText, b.last_error ?? "none");

  fields.history.hidden = changes.length === 0;
  syncList(fields.changes, "change", changes.slice(-20).reverse(), (c) => `${c.at} ${c.to}`, (c, row, item) => {
    item.dataset.state = c.to;
    setText(row.at, clock(c.at));
    setText(row.to, c.to);
    setText(row.reason, c.reason);
  });

  fields.actions.hidden = !view.fleet.allow_orders;
  const useful = { "hold-open": true, "probe-now": b.state === "open" && !b.order, "close-now": needsAttention(b) };
  for (const button of fields.actions.children) button.disabled = !useful[button.value];
}

function describeState(b, now) {
  if (!b.since) return "No calls yet";
  const age = duration(now - Date.parse(b.since));
  const parts = [b.state === "closed" ? `For ${age}` : `Opened ${age} ago`];
  if (b.consecutive_failures > 0) parts.push(`${count(b.consecutive_failures)} failed in a row`);
  if (b.prober) parts.push(`${b.prober} is probing`);
  if (b.next_probe) {
    const wait = Date.parse(b.next_probe) - now;
    parts.push(wait > 0 ? `next probe in ${duration(Math.max(wait, 1000))}` : "the next message probes");
  }
  return parts.join(" · ");
}

function describeOrder({ action, author, reason, until }, now) {
  const what = action === "bypass" ? "Bypassed" : "Held open";
  const term = until ? `for another ${duration(Date.parse(until) - now)}` : "until someone closes it";
  return `${what}${author ? ` by ${author}` : ""} ${term}${reason ? `: ${reason}` : ""}`;
}
