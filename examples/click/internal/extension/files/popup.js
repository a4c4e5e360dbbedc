import { byId, on, relayStatus } from "./page.js";
import { loadSettings, saveSettings } from "./settings.js";
import { countEvents } from "./store.js";

const record = byId("record", HTMLButtonElement);
const kill = byId("kill", HTMLButtonElement);

async function render() {
  const settings = await loadSettings();
  const { full } = await chrome.storage.session.get("full");
  const state = byId("state", HTMLElement);
  state.textContent = settings.killed ? "Switched off" : settings.recording ? "Recording" : full ? "Paused: full" : "Paused";
  state.className = settings.recording ? "badge bad" : "badge";
  byId("sites", HTMLElement).textContent = settings.domains.join(", ") || "None yet: add one in Options";
  byId("relay", HTMLElement).textContent = await relayStatus(settings);
  byId("count", HTMLElement).textContent = `${await countEvents()} in this browser`;
  record.textContent = settings.recording ? "Pause" : "Record";
  record.disabled = settings.killed || settings.domains.length === 0;
  kill.textContent = settings.killed ? "Switch on" : "Stop everything";
}

on(record, "click", async () => {
  await chrome.storage.session.remove("full");
  await saveSettings({ recording: !(await loadSettings()).recording });
});
on(kill, "click", async () => saveSettings({ killed: !(await loadSettings()).killed, recording: false }));

chrome.storage.onChanged.addListener(render);
setInterval(render, 1000);
void render();
