import { byId, on, post, relayStatus } from "./page.js";
import { loadSettings, maxDomains, parseDomain, parseServer, saveSettings } from "./settings.js";

const domains = byId("domains", HTMLTextAreaElement);
const linkMs = byId("linkMs", HTMLInputElement);
const server = byId("server", HTMLInputElement);
const code = byId("code", HTMLInputElement);

async function showStatus() {
  byId("relay", HTMLElement).textContent = await relayStatus(await loadSettings());
}

on(byId("sites", HTMLFormElement), "submit", async () => {
  const list = [...new Set(domains.value.split(/[\s,]+/).filter(Boolean).map(parseDomain))];
  if (list.length > maxDomains) {
    throw new Error(`There is room for ${maxDomains} sites.`);
  }
  await saveSettings({ domains: list, linkMs: linkMs.valueAsNumber });
  domains.value = list.join("\n");
  return "The sites are saved.";
});

on(byId("pairing", HTMLFormElement), "submit", async () => {
  const origin = parseServer(server.value.trim());
  const { token } = await post(`${origin}/api/pair`, { code: code.value, name: byId("name", HTMLInputElement).value });
  await saveSettings({ server: origin, deviceToken: token });
  code.value = "";
  return "This browser is paired.";
});

const settings = await loadSettings();
domains.value = settings.domains.join("\n");
linkMs.valueAsNumber = settings.linkMs;
server.value = settings.server;
chrome.storage.onChanged.addListener(showStatus);
await showStatus();
