// Loads the diffs on a task's or a team's page, and says what a clean-up kept.
/// <reference lib="dom" />

import { ApiError, showError } from "./api.js";
import { placeComments } from "./comments.js";
import { morph } from "./morph.js";

/** Each diff costs several runs of Git. */
const PAUSE_MS = 2000;

/** The version that each place shows. @type {WeakMap<HTMLElement, string | undefined>} */
let shown = new WeakMap();
let isLoading = false;

const stale = () =>
  [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-changes]"))]
    .filter((place) => shown.get(place) !== place.dataset.version);

/** @param {HTMLElement} place */
async function load(place) {
  const version = place.dataset.version;
  const response = await fetch(place.dataset.changes ?? "");
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  // An error page gives its reason just below its heading.
  const fresh = page.querySelector(response.ok ? ".files" : "main h1 + p");
  const [holder, old] = [place.querySelector(".holder"), place.querySelector(".files")];
  const typing = document.activeElement;
  if (fresh && old && response.ok) morph(old, fresh);
  else if (fresh) holder?.replaceChildren(fresh);
  placeComments(typing);
  shown.set(place, version);
}

async function loadStale() {
  if (isLoading) return;
  isLoading = true;
  try {
    while (stale().length) {
      for (const place of stale()) await load(place);
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    }
  } catch {
    // The server is unreachable, which the page already shows. The next update tries again.
  } finally {
    isLoading = false;
  }
}

/** @param {Event} event */
function reportCleanup(event) {
  const list = event.target instanceof HTMLElement && event.target.getAttribute("data-sweep");
  if (!list) return;
  /** @type {{kept: {id: string, error: {message: string}}[], teams_removed: string[]}} */
  const { kept, teams_removed } = /** @type {CustomEvent} */ (event).detail;
  if (teams_removed.length) return location.assign(list);
  const remedy = kept.map(({ id, error }) => `${id}: ${error.message}`).join("\n");
  if (remedy) showError(new ApiError({ code: "invalid_state", message: "Some tasks were kept.", remedy }));
}

export function handleWork() {
  document.addEventListener("volery:after", loadStale);
  document.addEventListener("volery:sent", reportCleanup);
  // The user may have committed meanwhile, which can bring or end a conflict.
  document.addEventListener("visibilitychange", () => shown = new WeakMap());
  loadStale();
}
