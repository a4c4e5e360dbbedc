/** @typedef {{timecard_id: string, employee: string, week: string, hours: number, status: string}} Timecard */

const element = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const rows = /** @type {HTMLTableSectionElement} */ (element("rows"));

let filter = {};
let cursor = "";
let shown = "";

/**
 * @param {string} path
 * @param {object} [body] makes it a POST
 * @returns {Promise<any>}
 */
async function api(path, body) {
  const token = body && (await api("/csrf")).csrf_token;
  const response = await fetch(path, body && { method: "POST", headers: { "Content-Type": "application/json", "X-CSRF-Token": token }, body: JSON.stringify(body) });
  const reply = await response.json();
  if (!response.ok) {
    throw new Error(reply.error);
  }
  return reply;
}

/** @param {() => Promise<string | void>} work returns the toast */
async function act(work) {
  element("toast").textContent = "";
  document.body.ariaBusy = "true";
  element("toast").textContent = (await work().catch((error) => `Failed: ${error.message}`)) ?? "";
  document.body.ariaBusy = "false";
}

async function load(more = false) {
  const page = await api(`/api/timecards?${new URLSearchParams({ status: "pending", ...filter, ...(more && { cursor }) })}`);
  if (!more) {
    rows.replaceChildren();
  }
  for (const card of /** @type {Timecard[]} */ (page.items)) {
    const row = rows.insertRow();
    const view = Object.assign(document.createElement("button"), { id: card.timecard_id, textContent: "View", onclick: () => act(() => show(card.timecard_id)) });
    for (const content of [card.timecard_id, card.employee, card.week, String(card.hours), view]) {
      row.insertCell().append(content);
    }
  }
  cursor = page.next_cursor;
  element("more").hidden = !cursor;
}

/** @param {string} id */
async function show(id) {
  /** @type {Timecard} */
  const card = await api(`/api/timecards/${encodeURIComponent(id)}`);
  shown = id;
  element("detail").textContent = `${id}: ${card.employee} worked ${card.hours} hours in ${card.week}. It is ${card.status}.`;
  element("approve").hidden = false;
}

/**
 * @param {string} id
 * @param {(fields: Record<string, string>) => Promise<string | void>} work gets the fields that are filled in
 */
function onSubmit(id, work) {
  const form = /** @type {HTMLFormElement} */ (element(id));
  form.onsubmit = (event) => {
    event.preventDefault();
    void act(() => work(Object.fromEntries([...new FormData(form)].filter(([, value]) => value).map(([name, value]) => [name, String(value)]))));
  };
}

onSubmit("filter", (fields) => {
  filter = fields;
  return load();
});
onSubmit("find", async (fields) => {
  const { items } = await api(`/api/timecards?${new URLSearchParams(fields)}`);
  return items.length ? show(items[0].timecard_id) : "No timecard matches";
});
onSubmit("approve", async (fields) => {
  const { timecard_id: id } = await api(`/api/timecards/${encodeURIComponent(shown)}/approve`, fields);
  element("approve").hidden = true;
  await load();
  return `Timecard ${id} approved by manager@example.com`;
});
onSubmit("payrun", async (fields) => {
  await api("/api/payruns", { ...fields, source: "web" });
  return "Pay run scheduled";
});
element("more").onclick = () => act(() => load(true));
void act(load);
