import { byId, fieldsOf, setOptional, setText } from "./dom.js";

const ORDERS = {
  "hold-open": { verb: "Hold open", effect: "No process admits another message, and none probes. Messages wait, and running handlers finish." },
  "probe-now": { verb: "Probe", effect: "One message in the fleet tries the dependency now. If it succeeds, the breaker closes." },
  "close-now": { verb: "Close", effect: "Every process admits messages again, and any order is lifted. If the dependency still fails, the breaker opens again." },
};

// enableOrders asks before each order, since it acts on the whole fleet.
export function enableOrders(send) {
  const dialog = byId("order");
  const form = dialog.querySelector("form");
  const fields = fieldsOf(dialog);
  let pending;

  byId("breakers").addEventListener("click", ({ target }) => {
    const action = target.closest("button")?.value;
    if (!action) return;
    pending = { breaker: target.closest(".card").dataset.name, action };
    form.reset();
    setText(fields.verb, ORDERS[action].verb);
    setText(fields.name, pending.breaker);
    setText(fields.effect, ORDERS[action].effect);
    setText(fields.confirm, ORDERS[action].verb);
    setOptional(fields.refusal, "");
    fields.duration.hidden = action !== "hold-open";
    fields.why.hidden = action === "probe-now";
    dialog.showModal();
  });

  fields.cancel.addEventListener("click", () => dialog.close());

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    fields.confirm.disabled = true;
    try {
      const seconds = fields.duration.hidden ? 0 : Number(form.elements.seconds.value);
      await send({ ...pending, seconds, reason: form.elements.reason.value });
      dialog.close();
    } catch (error) {
      setOptional(fields.refusal, error.message);
    } finally {
      fields.confirm.disabled = false;
    }
  });
}
