// @ts-check
// Reloads the page in the background and replaces each element marked `data-live` that has changed.
// If it cannot, it shows a banner that says the page is out of date. Every page also works without
// this script.

const REFRESH_INTERVAL_MS = 1500;
const TIMEOUT_MS = 5000;

/**
 * Returns a part's content, for comparison. It leaves out what the user has typed, and the forms'
 * `once` fields, which differ at every load.
 * @param {Element} part
 * @returns {string}
 */
function contentOf(part) {
  const carried = part.querySelectorAll("input[type=hidden]:not([name=once])");
  return [part.textContent, ...Array.from(carried, (input) => input.getAttribute("value"))].join("\n");
}

/**
 * Returns whether replacing a part could disturb the user. An Approve button must not move under
 * the pointer, and a form that the user has begun must not be lost.
 * @param {Element} part
 * @returns {boolean}
 */
function isInUse(part) {
  return part.querySelector("[data-decision], form[data-edited], form:focus-within, details[open]") !== null;
}

/**
 * @param {Element} part
 * @param {Element} fresh
 * @returns {void}
 */
function replace(part, fresh) {
  // Keep the keyboard focus on the same link.
  const focused = part.querySelector("a:focus")?.getAttribute("href");
  part.replaceWith(fresh);
  for (const link of fresh.querySelectorAll("a")) {
    if (link.getAttribute("href") === focused) link.focus();
  }
}

/** @returns {Promise<string>} Why the page is out of date, or an empty string if it is current. */
async function refresh() {
  const options = { headers: { "x-refresh": "1" }, signal: AbortSignal.timeout(TIMEOUT_MS) };
  const response = await fetch(location.href, options);
  if (response.redirected || response.status === 401) return "Your sign-in has ended, so this page no longer updates.";
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  let why = "";
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh && contentOf(fresh) === contentOf(part)) continue;
    if (fresh && !isInUse(part)) replace(part, fresh);
    else why = "Something has changed since this page was loaded.";
  }
  return why;
}

/**
 * @param {HTMLElement} banner
 * @returns {Promise<void>}
 */
async function keepCurrent(banner) {
  if (!document.hidden) {
    const why = await refresh().catch(() => "The mock does not answer, so this page may be out of date.");
    if (why !== banner.dataset.why) {
      const reload = Object.assign(document.createElement("a"), { href: location.pathname + location.search, text: "Reload" });
      banner.replaceChildren(`${why} `, reload);
      banner.dataset.why = why;
      banner.hidden = !why;
    }
  }
  setTimeout(keepCurrent, REFRESH_INTERVAL_MS, banner);
}

document.addEventListener("input", ({ target }) => {
  if (target instanceof Element) target.closest("form")?.toggleAttribute("data-edited", true);
});
const banner = document.getElementById("stale");
if (banner) setTimeout(keepCurrent, REFRESH_INTERVAL_MS, banner);
