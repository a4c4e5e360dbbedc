// Records allowlisted tabs: their requests through the debugger, and the rest through content.js.

import { isObject, parse } from "./json.js";
import { Masker } from "./mask.js";
import { decode, isForgeryName, Level, levelOf } from "./private.js";
import { allows, loadSettings, saveSettings } from "./settings.js";
import { addEvent, countEvents, deleteEvents, maskingKey } from "./store.js";

/** @typedef {import("./store.js").TraceEvent} TraceEvent */

const maxBody = 256 << 10;
const maxPending = 500;

/** @type {import("./settings.js").Settings | undefined} */
let settings;
/** @type {Masker | undefined} */
let masker;
/** Requests that have not finished, by tab and id. @type {Map<string, TraceEvent>} */
const pending = new Map();
/** @type {Set<number>} */
const attached = new Set();
/** Events are masked one at a time, in order, since each teaches the masker. @type {Promise<unknown>} */
let queue = Promise.resolve();
let queued = 0;
let lastPage = "";

/** @param {string | undefined} url */
function isRecorded(url) {
  return settings !== undefined && settings.recording && allows(settings, url);
}

/** @param {import("./settings.js").Settings} current */
export async function configureCapture(current) {
  settings = current;
  if (current.killed) {
    pending.clear();
    await queue;
    masker = undefined;
    await deleteEvents();
  }
  await chrome.scripting.unregisterContentScripts();
  const matches = current.domains.map((domain) => `*://${domain.replace(/:\d+$/, "")}/*`);
  if (current.recording && !current.killed && matches.length > 0) {
    await chrome.scripting.registerContentScripts([{ id: "observer", js: ["content.js"], matches, runAt: "document_start", persistAcrossSessions: false }]);
  }
  await Promise.all((await chrome.tabs.query({})).map(followTab));
}

/**
 * Attaches to a tab while it shows a recorded site, and only then.
 * @param {chrome.tabs.Tab} tab
 */
export async function followTab({ id: tabId, url, pendingUrl }) {
  const wanted = isRecorded(pendingUrl ?? url);
  if (tabId === undefined || wanted === attached.has(tabId)) {
    return;
  }
  if (!wanted) {
    attached.delete(tabId);
    await chrome.debugger.detach({ tabId }).catch(() => {}); // The tab may have closed.
    return;
  }
  attached.add(tabId);
  try {
    await chrome.debugger.attach({ tabId }, "1.3").catch(() => {}); // If it is not ours already, the next line fails.
    await chrome.debugger.sendCommand({ tabId }, "Network.enable", { maxPostDataSize: maxBody });
    if (isRecorded(url)) {
      await chrome.scripting.executeScript({ target: { tabId }, files: ["content.js"] }).catch(() => {}); // A loading page gets it anyway.
    }
  } catch {
    attached.delete(tabId); // Its next update tries again.
  }
}

/**
 * @param {chrome.debugger.Debuggee} source
 * @param {string} reason
 */
export function onDetach({ tabId = -1 }, reason) {
  attached.delete(tabId);
  if (reason === "canceled_by_user") {
    void saveSettings({ recording: false });
  }
}

/**
 * @param {chrome.debugger.Debuggee} source
 * @param {string} method
 * @param {any} params
 */
export function onNetworkEvent(source, method, params) {
  const id = `${source.tabId} ${params?.requestId}`;
  const event = pending.get(id);
  if (method === "Network.requestWillBeSent") {
    pending.delete(id); // A redirect reuses the id.
    const { request, type, wallTime } = params;
    if (isRecorded(request.url) && request.method !== "OPTIONS" && (type === "XHR" || type === "Fetch" || request.method !== "GET")) {
      pending.set(id, requestEvent(request, Math.ceil(wallTime * 1000), String(source.tabId)));
    }
    if (pending.size > maxPending) {
      pending.delete(pending.keys().next().value ?? "");
    }
  } else if (event && method === "Network.responseReceived") {
    event.status = params.response.status;
    event.replyType = params.response.mimeType;
  } else if (event && (method === "Network.loadingFinished" || method === "Network.loadingFailed")) {
    pending.delete(id);
    if (event.status) { // Chromium calls an empty 204 a failure.
      keep(withReply(event, source, params.requestId, params.encodedDataLength));
    }
  }
}

/**
 * @param {{url: string, method: string, headers: Record<string, string>, postData?: string, hasPostData?: boolean}} request
 * @param {number} ts
 * @param {string} tab
 * @returns {TraceEvent}
 */
function requestEvent({ url, method, headers: sent, postData = "", hasPostData }, ts, tab) {
  const headers = Object.fromEntries(
    Object.entries(sent)
      .map(([name, value]) => [name.toLowerCase(), value])
      .filter(([name]) => /^(accept$|content-type$|x-)/.test(name) || (name !== "cookie" && levelOf(name) === Level.secret)),
  );
  let body = parseBody(postData);
  if (!body && postData && headers["content-type"]?.startsWith("application/x-www-form-urlencoded")) {
    const form = new URLSearchParams(postData);
    body = Object.fromEntries([...new Set(form.keys())].map((name) => [name, form.getAll(name).length > 1 || name.endsWith("[]") ? form.getAll(name) : form.get(name)]));
  }
  return { kind: "request", ts, tab, url, method, headers, body, bodyLost: (hasPostData && !body) || undefined };
}

/**
 * A bare value has no name to say whether it is a secret, so it is not kept.
 * @param {string} text
 */
function parseBody(text) {
  const value = text.length <= maxBody ? parse(text) : undefined;
  return isObject(value) || Array.isArray(value) ? value : undefined;
}

/**
 * @param {TraceEvent} event
 * @param {chrome.debugger.Debuggee} source
 * @param {string} requestId
 * @param {number} [size]
 */
async function withReply(event, source, requestId, size = 0) {
  const isToken = event.replyType === "text/plain" && isForgeryName(new URL(event.url).pathname.split("/").pop() ?? "");
  if (event.status !== 204 && (isToken || event.replyType?.includes("json"))) {
    /** @type {{body?: string, base64Encoded?: boolean} | undefined} */
    const got = size > 2 * maxBody ? undefined : await chrome.debugger.sendCommand(source, "Network.getResponseBody", { requestId }).catch(() => undefined);
    const text = got?.base64Encoded ? new TextDecoder().decode(Uint8Array.from(atob(got.body ?? ""), (c) => c.charCodeAt(0))) : (got?.body ?? "");
    event.reply = isToken ? { token: text.trim().slice(0, maxBody) } : parseBody(text);
    event.replyLost = !event.reply || undefined;
  }
  return event;
}

/**
 * @param {TraceEvent} message
 * @param {chrome.runtime.MessageSender} sender
 */
export function onPageEvent({ kind, ts, url, heading, label, locator, fields, meta }, sender) {
  if (sender.tab && ["page", "dom:click", "dom:submit", "dom:toast"].includes(kind) && new URL(url).origin === sender.origin) {
    keep(Promise.resolve({ kind, ts, tab: String(sender.tab.id), url, heading, label, locator, fields, meta }));
  }
}

/** @param {Promise<TraceEvent>} coming */
function keep(coming) {
  if (queued >= maxPending) {
    return;
  }
  queued++;
  queue = queue
    .then(async () => {
      const event = await coming;
      settings ??= await loadSettings();
      if (!isRecorded(event.url)) {
        return;
      }
      const cookies = await chrome.cookies.getAll({ url: event.url });
      masker ??= new Masker(await maskingKey());
      const masked = await masker.event({ ...event, cookies: Object.fromEntries(cookies.map(({ name, value }) => [name, decode(value)])) });
      if (event.kind === "page") {
        const before = lastPage;
        lastPage = JSON.stringify([masked.tab, masked.url, masked.heading, masked.meta]);
        if (lastPage === before && (await countEvents()) > 0) {
          return;
        }
      }
      if (!(await addEvent(event.kind === "request" ? masked : { ...masked, cookies: undefined }))) {
        await chrome.storage.session.set({ full: true });
        await saveSettings({ recording: false });
      }
    })
    .catch((error) => console.error("An event was not recorded:", error.name))
    .finally(() => queued--);
}
