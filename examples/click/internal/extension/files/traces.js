import { byId, make, on, post } from "./page.js";
import { loadSettings } from "./settings.js";
import { deleteEvents, listEvents } from "./store.js";

const kinds = { page: "Page", request: "Request", "dom:click": "Click", "dom:submit": "Submit", "dom:toast": "Toast" };
const upload = byId("upload", HTMLButtonElement);

/** Only what is on the page is uploaded. @type {import("./store.js").TraceEvent[]} */
let shown = [];

async function render() {
  shown = await listEvents((await loadSettings()).linkMs);
  byId("count", HTMLElement).textContent = shown.length ? `${shown.length} events, exactly as they would be uploaded.` : "Nothing is recorded.";
  byId("events", HTMLElement).replaceChildren(...shown.map(row));
  upload.disabled = shown.length === 0;
}

/** @param {import("./store.js").TraceEvent} event */
function row(event) {
  const text = event.kind === "request" ? `${event.method} ${new URL(event.url).pathname} → ${event.status}` : event.label || event.heading || event.url;
  const cause = event.cause && shown.find(({ id }) => id === event.cause);
  const remove = make("button", "quiet", "Remove");
  on(remove, "click", async () => {
    await deleteEvents([event.id ?? 0]);
    await render();
  });
  const summary = make("summary", "", make("span", "badge", kinds[event.kind]), " ", text, make("span", "muted", cause ? ` after “${cause.label}”` : ""));
  return make("li", "", make("details", "", summary, make("pre", "", JSON.stringify(event, null, 2))), remove);
}

on(upload, "click", async () => {
  const { server, deviceToken, killed } = await loadSettings();
  if (killed || !deviceToken) {
    throw new Error(killed ? "The extension is switched off." : "Pair this browser in the options first.");
  }
  const events = shown;
  upload.disabled = true;
  try {
    await post(`${server}/api/traces`, { version: 1, source: "Extension", events }, deviceToken);
    await deleteEvents(events.map(({ id = 0 }) => id));
  } finally {
    await render();
  }
  return `Uploaded ${events.length} events. Infer actions from them at ${server}/review/.`;
});

on(byId("clear", HTMLButtonElement), "click", async () => {
  await deleteEvents();
  await render();
});

await render();
