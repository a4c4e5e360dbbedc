// Makes one request for the server, with the browser's session. No credential goes back.

import { isObject, parse } from "./json.js";
import { decode, isCredentialCookie, isForgeryName, Level, levelOf, secretPatterns } from "./private.js";
import { allows } from "./settings.js";

/**
 * @typedef {{type: string, endpoint?: string, name?: string, map_to: string}} PreFlight
 * @typedef {{method: string, url: string, headers?: Record<string, string>, body?: any}} SiteRequest
 * @typedef {{callId: string, request: SiteRequest, preFlight?: PreFlight[], anonymous?: boolean, timeoutMs: number, notAfter: number}} Call
 * @typedef {{result: {status: number, headers?: Record<string, string>, body?: unknown}} | {error: string}} Answer
 */

const maxReply = 1 << 20;
const maxPreFlights = 4;
const mask = "[REDACTED]";

/**
 * @param {Call} call
 * @param {import("./settings.js").Settings} settings
 * @param {AbortSignal} signal
 * @returns {Promise<Answer>}
 */
export async function perform({ request, preFlight = [], anonymous }, settings, signal) {
  const methods = anonymous ? ["GET"] : ["GET", "POST", "PUT", "PATCH", "DELETE"];
  if (!allows(settings, request?.url) || !methods.includes(request.method) || preFlight.length > maxPreFlights) {
    return { error: "not_allowed" };
  }
  const { origin } = new URL(request.url);
  // A redirect could lead off the allowlist, and its target cannot be seen beforehand.
  /** @type {RequestInit} */
  const options = { credentials: anonymous ? "omit" : "include", redirect: "manual", cache: "no-store", signal };
  let sent = false;
  try {
    const headers = new Headers(request.headers);
    const withheld = (await chrome.cookies.getAll({ url: request.url })).flatMap(({ value }) => [value, decode(value)]).filter(isCredentialCookie);
    for (const step of preFlight) {
      const token = await prepare(step, request.url, options);
      if (typeof token !== "string") {
        return token;
      }
      const name = step.map_to.slice(step.map_to.indexOf(".") + 1);
      if (step.map_to.startsWith("headers.")) {
        headers.set(name, token);
      } else {
        request.body = { ...request.body, [name]: token };
      }
      withheld.push(token);
    }
    if (request.method !== "GET") {
      headers.set("Origin", origin); // A site's own check would refuse the extension's.
    }
    const body = encode(request.body, headers.get("Content-Type"));
    signal.throwIfAborted();
    sent = true;
    const response = await fetch(request.url, { ...options, method: request.method, headers, body });
    const text = await readText(response);
    if (text === undefined) {
      return { error: "too_large" };
    }
    // A signed-in page can hold a token anywhere, so only JSON goes back.
    const reply = anonymous ? text : withoutSecrets(parse(text), withheld, false);
    return { result: { status: statusOf(response), headers: { "content-type": response.headers.get("Content-Type") ?? "" }, body: reply } };
  } catch {
    return { error: sent ? "failed" : "not_sent" };
  }
}

/** @param {Response} response */
function statusOf(response) {
  return response.type === "opaqueredirect" ? 302 : response.status;
}

/**
 * Returns a pre-flight's token, or the answer that ends the call.
 * @param {PreFlight} step
 * @param {string} address that of the request itself
 * @param {RequestInit} options
 * @returns {Promise<string | Answer>}
 */
async function prepare({ type, endpoint = "/", name = "" }, address, options) {
  const { origin } = new URL(address);
  const url = new URL(endpoint, origin);
  if (url.origin !== origin) {
    return { error: "not_allowed" };
  }
  let token;
  if (type === "read_cookie") {
    const [cookie] = await chrome.cookies.getAll({ url: address, name });
    token = cookie && !cookie.httpOnly && isForgeryName(name) ? decode(cookie.value) : ""; // Never the session's.
  } else {
    const response = await fetch(url, options);
    if ([302, 401, 403].includes(statusOf(response))) {
      return { result: { status: 401 } };
    }
    const text = (response.ok && (await readText(response))) || "";
    token = type === "meta_tag" ? metaContent(text, name) : tokenIn(text, name);
  }
  return token || { error: "no_token" };
}

/**
 * A service worker has no HTML parser.
 * @param {string} page
 * @param {string} name
 */
function metaContent(page, name) {
  for (const [tag] of page.matchAll(/<meta\s[^<>]*>/gi)) {
    const pairs = [...tag.matchAll(/\s([\w-]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+))/g)];
    const attributes = Object.fromEntries(pairs.map(([, key, ...values]) => [key.toLowerCase(), values.join("")]));
    if (attributes.name === name && isForgeryName(name)) {
      return attributes.content?.replace(/&#(x?[0-9a-f]+);/gi, (_, code) => String.fromCodePoint(Number(`0${code}`))).replaceAll("&amp;", "&");
    }
  }
  return "";
}

/**
 * Returns the named field, or with no name the first that is named like a token, or a bare token.
 * @param {string} text
 * @param {string} name
 */
function tokenIn(text, name) {
  const value = parse(text);
  if (!isObject(value)) {
    return /^[^\s<]+$/.test(text.trim()) ? text.trim() : "";
  }
  const path = name || Object.keys(value).sort().find(isForgeryName) || "";
  const token = path.split(".").reduce((object, key) => object?.[key], /** @type {any} */ (value));
  return typeof token === "string" ? token : "";
}

/**
 * @param {any} body
 * @param {string | null} type
 */
function encode(body, type) {
  if (!isObject(body) || !type?.startsWith("application/x-www-form-urlencoded")) {
    return JSON.stringify(body);
  }
  const pairs = Object.entries(body).flatMap(([name, value]) => [value].flat().map((item) => [name, typeof item === "string" ? item : JSON.stringify(item)]));
  return String(new URLSearchParams(pairs));
}

/**
 * Returns undefined if the body is over the limit.
 * @param {Response} response
 */
async function readText(response) {
  const chunks = [];
  let size = 0;
  for (const reader = response.body?.getReader(); reader; ) {
    const { value } = await reader.read();
    if (!value) {
      break;
    }
    if ((size += value.length) > maxReply) {
      await reader.cancel();
      return undefined;
    }
    chunks.push(value);
  }
  return new Blob(chunks).text();
}

/**
 * @param {any} value
 * @param {string[]} withheld
 * @param {boolean} isSecret
 * @returns {unknown}
 */
function withoutSecrets(value, withheld, isSecret) {
  if (Array.isArray(value)) {
    return value.map((item) => withoutSecrets(item, withheld, isSecret));
  }
  if (isObject(value)) {
    return Object.fromEntries(
      Object.entries(value).map(([name, member]) => [withoutSecrets(name, withheld, false), withoutSecrets(member, withheld, isSecret || levelOf(name) === Level.secret)]),
    );
  }
  if (isSecret && value !== null && typeof value !== "boolean") {
    return mask;
  }
  return typeof value === "string" ? [...withheld, ...secretPatterns].reduce((/** @type {string} */ text, secret) => text.replaceAll(secret, mask), value) : value;
}
