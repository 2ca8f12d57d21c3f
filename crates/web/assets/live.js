// Keeps the page current. The document gets `volery:before` and `volery:after` around each update, and
// `volery:delta` for each piece of a reply that is still arriving.
/// <reference lib="dom" />

import { morph } from "./morph.js";
import { formatTimes } from "./times.js";

/** The least pause between updates, since a busy project commits faster than anyone can read. */
const PAUSE_MS = 150;
const RETRY_MS = 1000;
/** For a page with `data-ticks`, where a countdown or a bar moves without any commit. */
const TICK_MS = 15_000;

let [isFetching, isStale] = [false, false];

/** @param {string} name @param {unknown} [detail] */
const announce = (name, detail) => document.dispatchEvent(new CustomEvent(`volery:${name}`, { detail }));

/** @param {"live" | "offline" | "signed out"} state */
function show(state) {
  const mark = document.getElementById("connection");
  if (state === "live" && mark?.dataset.state !== state) document.querySelector(".toast.unanswered")?.remove();
  if (mark) mark.textContent = mark.dataset.state = state;
}

const hasTyping = () => [...document.querySelectorAll("textarea")].some((field) => field.value !== field.defaultValue);

export async function refresh() {
  isStale = true;
  if (isFetching) return;
  isFetching = true;
  try {
    while (isStale) {
      isStale = false;
      const [started, response] = [performance.now(), await fetch(location.href)];
      if (response.status === 401) return show("signed out");
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
      // A proxy's error page is never shown. Our own error page is not either, if it would replace
      // unsent text.
      if (!fresh.getElementById("connection")) return show("offline");
      if (!response.ok && hasTyping()) continue;
      formatTimes(fresh);
      announce("before");
      document.title = fresh.title;
      morph(document.body, fresh.body);
      announce("after");
      // A page that is slow to make, such as a large backlog's, takes at most half of the server's time.
      await new Promise((resolve) => setTimeout(resolve, Math.max(PAUSE_MS, performance.now() - started)));
    }
  } catch (error) {
    // `fetch` throws a TypeError when the server does not answer.
    if (!(error instanceof TypeError)) throw error;
    show("offline");
  } finally {
    isFetching = false;
  }
}

export function follow() {
  /** @type {EventSource | undefined} */
  let source;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let retry;
  const connect = () => {
    clearTimeout(retry);
    source?.close();
    // A browser allows six connections to a server, so a hidden tab holds none.
    if (document.hidden) return;
    const project = document.body.dataset.project;
    source = new EventSource(`/api/changes${project ? `?project=${encodeURIComponent(project)}` : ""}`);
    source.addEventListener("changed", () => {
      show("live");
      refresh();
    });
    source.addEventListener("delta", (frame) => announce("delta", JSON.parse(frame.data)));
    source.onerror = () => {
      // A stream that was refused does not say why, but the page does.
      if (source?.readyState === EventSource.CLOSED) refresh();
      else show("offline");
      source?.close();
      retry = setTimeout(connect, RETRY_MS);
    };
  };
  document.addEventListener("visibilitychange", connect);
  document.addEventListener("volery:sent", refresh);
  setInterval(() => !document.hidden && document.querySelector("[data-ticks]") && refresh(), TICK_MS);
  connect();
}
