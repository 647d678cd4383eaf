// @ts-check
// Keeps the region marked `data-live` up to date. Every page works without this.

const PAUSE_MS = 1500;

/** @returns {Promise<void>} */
async function refresh() {
  const region = document.querySelector("#live[data-live]");
  if (!region || document.hidden) return;
  const response = await fetch(location.href, { redirect: "error" });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("#live");
  if (!fresh || fresh.outerHTML === region.outerHTML) return;

  // Someone at the keyboard stays on the link that they were on.
  const focused = region.querySelector("a:focus")?.getAttribute("href");
  region.replaceWith(fresh);
  for (const link of fresh.querySelectorAll("a")) {
    if (link.getAttribute("href") === focused) link.focus();
  }
}

/** @returns {void} */
function schedule() {
  // A failed fetch means that the mock is restarting; the next one may work.
  setTimeout(() => refresh().then(schedule, schedule), PAUSE_MS);
}

schedule();
