// Every page works without this script. It keeps a part of a page current, and stops a form from being sent twice.

const refreshMs = 1500;
const timeoutMs = 10_000;

/**
 * Fetches the page that the live part came from.
 * @param {string} source
 * @returns {Promise<Document | null>} null if it cannot be had
 */
async function fetchPage(source) {
  try {
    const response = await fetch(source, { signal: AbortSignal.timeout(timeoutMs) });
    return response.ok ? new DOMParser().parseFromString(await response.text(), "text/html") : null;
  } catch {
    return null;
  }
}

/**
 * Replaces the live part, keeping the keyboard's place in it.
 * @param {HTMLElement} live
 * @param {HTMLElement} fresh
 */
function replace(live, fresh) {
  const focused = live.contains(document.activeElement) ? document.activeElement?.getAttribute("href") : null;
  live.replaceWith(fresh);
  [...fresh.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus();
}

async function refresh() {
  const live = document.getElementById("live");
  const source = live?.dataset.source;
  if (!live || !source) {
    return;
  }
  const page = await fetchPage(source);
  const fresh = page?.getElementById("live");
  document.getElementById("stale")?.toggleAttribute("hidden", Boolean(fresh));
  if (page && fresh) {
    document.title = page.title;
    if (!fresh.isEqualNode(live)) {
      replace(live, fresh);
    }
  }
  setTimeout(refresh, refreshMs);
}

/** @type {Set<EventTarget | null>} */
const sent = new Set();

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post" || "repeatable" in form.dataset) {
    return;
  }
  if (sent.has(form)) {
    event.preventDefault();
  }
  sent.add(form);
});

// Going back brings the page back as it was left.
window.addEventListener("pageshow", () => sent.clear());

setTimeout(refresh, refreshMs);
