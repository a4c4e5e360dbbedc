// What the extension's three pages share.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) {
    throw new Error(`The page has no ${id}.`);
  }
  return element;
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * Runs work when an element fires, and shows what it returns or throws.
 * @param {HTMLElement} element
 * @param {"click" | "submit"} type
 * @param {() => Promise<string | void>} work
 */
export function on(element, type, work) {
  element.addEventListener(type, async (event) => {
    event.preventDefault();
    const notice = byId("notice", HTMLElement);
    try {
      notice.textContent = (await work()) ?? "";
      notice.className = "notice";
    } catch (error) {
      notice.textContent = error instanceof Error ? error.message : String(error);
      notice.className = "notice bad";
    }
  });
}

/**
 * @param {string} url
 * @param {unknown} body
 * @param {string} [token]
 */
export async function post(url, body, token) {
  const response = await fetch(url, {
    method: "POST",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: JSON.stringify(body),
    credentials: "omit",
    redirect: "error",
    signal: AbortSignal.timeout(60_000),
  }).catch(() => {
    throw new Error(`${new URL(url).origin} could not be reached. Check that the server is running.`);
  });
  const answer = await response.json().catch(() => undefined);
  if (!response.ok || !answer) {
    throw new Error(answer?.error ?? `${new URL(url).origin} is not an MCP.click server.`);
  }
  return answer;
}

/** @param {import("./settings.js").Settings} settings */
export async function relayStatus(settings) {
  const { relay } = await chrome.storage.session.get("relay");
  if (!settings.deviceToken || settings.killed) {
    return settings.killed ? "Switched off" : "Not paired";
  }
  return relay === "connected" ? `Connected to ${settings.server}` : relay === "refused" ? "Refused by the server: pair again" : `Connecting to ${settings.server}`;
}
