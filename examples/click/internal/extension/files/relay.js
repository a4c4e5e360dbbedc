// Keeps one WebSocket to the server, and answers its calls.

import { parse } from "./json.js";
import { perform } from "./perform.js";

const protocolVersion = "1";
// Only a message keeps the service worker alive: the protocol's own pings do not.
const pingMs = 15_000;
const silenceMs = 40_000;
const backoffMs = { first: 1000, last: 30_000 };
const maxInFlight = 8;
const maxTimeoutMs = 25_000;
const maxSeen = 1000;

/** @type {import("./settings.js").Settings | undefined} */
let settings;
/** @type {{socket: WebSocket, identity: string, ended: AbortController} | undefined} */
let link;
/** @type {ReturnType<typeof setTimeout> | undefined} */
let retry;
let failures = 0;
/** The identity that the server turned away, which is not tried again. */
let refused = "";
/** The server's clock, less ours. */
let clockOffset = 0;
let inFlight = 0;
/** @type {Set<string>} */
const seen = new Set();

function identity() {
  return settings && !settings.killed && settings.deviceToken ? `${settings.server} ${settings.deviceToken}` : "";
}

/** @param {"off" | "connecting" | "connected" | "refused"} relay */
function show(relay) {
  void chrome.storage.session.set({ relay });
}

/** @param {import("./settings.js").Settings} current */
export function configureRelay(current) {
  settings = current;
  if (link?.identity !== identity()) {
    disconnect();
    connect();
  } else if (link.socket.readyState === WebSocket.OPEN) {
    sayHello(link.socket);
  }
}

function disconnect() {
  clearTimeout(retry);
  link?.ended.abort();
  link?.socket.close();
  link = undefined;
}

/** @param {WebSocket} socket */
function sayHello(socket) {
  socket.send(JSON.stringify({ type: "hello", device: settings?.deviceToken, version: protocolVersion, domains: settings?.domains }));
}

/**
 * The wait doubles with each failure, and is spread so that browsers do not return together.
 * @param {number} count
 */
export function backoff(count) {
  return Math.min(backoffMs.first * 2 ** count, backoffMs.last) * (0.5 + Math.random() / 2);
}

function connect() {
  if (!settings || !identity() || identity() === refused) {
    show(identity() ? "refused" : "off");
    return;
  }
  show("connecting");
  const socket = new WebSocket(`${settings.server.replace(/^http/, "ws")}/ws`);
  const own = (link = { socket, identity: identity(), ended: new AbortController() });
  const { signal } = own.ended;
  const lost = () => {
    disconnect();
    show(own.identity === refused ? "refused" : "connecting");
    retry = setTimeout(connect, backoff(failures++));
  };
  let heard = Date.now();
  const pinging = setInterval(() => {
    if (Date.now() - heard > silenceMs) {
      lost();
    } else if (socket.readyState === WebSocket.OPEN) {
      socket.send(JSON.stringify({ type: "ping", ts: Date.now() }));
    }
  }, pingMs);
  signal.addEventListener("abort", () => clearInterval(pinging));
  socket.addEventListener("open", () => sayHello(socket), { signal });
  socket.addEventListener("close", lost, { signal });
  socket.addEventListener("message", async ({ data }) => {
    heard = Date.now();
    const message = parse(data);
    switch (message?.type) {
      case "hello:ack":
        failures = 0;
        clockOffset = message.serverTime - Date.now();
        show("connected");
        break;
      case "error":
        refused = message.error === "unavailable" ? "" : own.identity;
        break;
      case "tool.call":
        if (!seen.has(message.callId)) {
          socket.send(JSON.stringify({ type: "tool.result", callId: message.callId, ...(await answer(message, signal)) }));
        }
    }
  }, { signal });
}

/**
 * @param {import("./perform.js").Call} call
 * @param {AbortSignal} ended
 * @returns {Promise<import("./perform.js").Answer>}
 */
async function answer(call, ended) {
  if (seen.add(call.callId).size > maxSeen) {
    seen.delete(seen.values().next().value ?? "");
  }
  if (!(Date.now() + clockOffset <= call.notAfter)) {
    return { error: "expired" }; // It waited out a sleep, and its caller has given up.
  }
  if (!settings || inFlight >= maxInFlight) {
    return { error: "busy" };
  }
  inFlight++;
  try {
    return await perform(call, settings, AbortSignal.any([ended, AbortSignal.timeout(Math.min(call.timeoutMs, maxTimeoutMs))]));
  } finally {
    inFlight--;
  }
}
