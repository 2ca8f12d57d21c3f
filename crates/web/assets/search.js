// Applies a list's search and filters as they change, without loading the page again.
/// <reference lib="dom" />

import { refresh } from "./live.js";

/** @param {Event} event */
function apply(event) {
  const form = event.target instanceof Element && event.target.closest("form[role=search]");
  if (!(form instanceof HTMLFormElement)) return;
  event.preventDefault();
  const url = new URL(location.pathname, location.href);
  for (const [name, value] of new FormData(form)) if (value) url.searchParams.set(name, String(value));
  history.replaceState(null, "", url);
  refresh();
}

export function handleSearch() {
  document.addEventListener("input", apply);
  document.addEventListener("submit", apply);
}
