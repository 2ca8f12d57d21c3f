// Shows replies as they arrive, and keeps the page at its end unless the reader has scrolled up.
/// <reference lib="dom" />

/** @typedef {{agent: string, request: number, kind: "Text" | "Reasoning" | "Arguments" | "Output", offset: number, text: string}} Delta */
/** @typedef {{request: number, bytes: number, doing: string, Text: string, Reasoning: string}} Reply */

const NEAR_END_PX = 60;
/** How much of the end of a streaming reply is shown. */
const MOST_CHARS = { Text: 16_000, Reasoning: 600 };
const DOING = { Text: "writing", Reasoning: "thinking", Arguments: "writing a call" };

/** The replies by agent. A delta may arrive before the page has an element for it. @type {Map<string, Reply>} */
const replies = new Map();
const encoder = new TextEncoder();
let [isFollowing, isPainting] = [false, false];

/** Escapes control and reordering characters, as the server does. @param {string} text */
export const printable = (text) =>
  text.replace(
    /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu,
    (char) => char === "\r" ? "" : `\\u{${char.charCodeAt(0).toString(16)}}`,
  );

/** @param {Delta} delta */
function take({ agent, request, kind, offset, text }) {
  if (kind === "Output") return;
  let reply = replies.get(agent);
  if (reply?.request !== request) replies.set(agent, reply = { request, bytes: 0, doing: "", Text: "", Reasoning: "" });
  reply.doing = DOING[kind];
  if (kind === "Arguments" || kind === "Text" && offset < reply.bytes) return;
  if (kind === "Text") {
    // The page was opened in mid-reply, or fell behind. The committed reply has all of it.
    if (offset > reply.bytes) reply.Text += reply.Text ? " … " : "… ";
    reply.bytes = offset + encoder.encode(text).length;
  }
  const all = reply[kind] + printable(text);
  reply[kind] = all.length > MOST_CHARS[kind] ? `… ${all.slice(2 - MOST_CHARS[kind])}` : all;
}

function paint() {
  for (const place of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(".arriving"))) {
    const reply = replies.get(place.dataset.agent ?? "");
    if (!reply || String(reply.request) !== place.dataset.request) continue;
    const parts = { ".working": reply.doing, "[data-kind=Text]": reply.Text, "[data-kind=Reasoning]": reply.Reasoning };
    for (const [selector, text] of Object.entries(parts)) {
      const part = place.querySelector(selector);
      if (part && part.textContent !== text) part.textContent = text;
    }
  }
  if (isFollowing) scrollTo(0, document.documentElement.scrollHeight);
}

/** When the reader scrolls up, pins the page's start in the URL, so that new events push nothing out. */
function noteScrolling() {
  const start = document.getElementById("transcript")?.dataset.start;
  const isAtEnd = document.documentElement.scrollHeight - innerHeight - scrollY < NEAR_END_PX;
  const wasFollowing = isFollowing;
  isFollowing = isAtEnd && start !== undefined;
  if (start === undefined || isFollowing === wasFollowing) return;
  history.replaceState(null, "", isFollowing ? location.pathname : `?after=${start}`);
}

export function followTranscript() {
  if (!document.getElementById("transcript")) return;
  history.scrollRestoration = "manual";
  const query = new URLSearchParams(location.search);
  isFollowing = !["before", "after", "only"].some((key) => query.has(key));
  if (query.has("before")) scrollTo(0, document.documentElement.scrollHeight);
  paint();
  addEventListener("scroll", noteScrolling, { passive: true });
  addEventListener("resize", paint);
  addEventListener("input", paint);
  // Expanding an entry also stops the page from following the end.
  document.addEventListener("click", (event) => {
    if (event.target instanceof Element && event.target.closest("summary")) setTimeout(noteScrolling);
  });
  document.addEventListener("volery:after", paint);
  document.addEventListener("volery:sent", (event) => {
    if (!(event.target instanceof Element && event.target.id === "composer")) return;
    history.replaceState(null, "", location.pathname);
    isFollowing = true;
  }, { capture: true });
  document.addEventListener("volery:delta", (event) => {
    take(/** @type {CustomEvent<Delta>} */ (event).detail);
    if (isPainting) return;
    isPainting = true;
    requestAnimationFrame(() => {
      isPainting = false;
      paint();
    });
  });
}
