// Rewrites each `<time>` in the browser's zone: as how long ago it was, or with `data-clock` as a
// time of day.
/// <reference lib="dom" />

const TICK_MS = 10_000;

/** @param {Intl.DateTimeFormatOptions} options */
const format = (options) => new Intl.DateTimeFormat(undefined, options);

const FULL = format({ dateStyle: "medium", timeStyle: "long" });
const DATE = format({ dateStyle: "medium" });
/** @type {Record<string, Intl.DateTimeFormat>} */
const CLOCKS = {
  seconds: format({ timeStyle: "medium" }),
  minutes: format({ timeStyle: "short" }),
  days: format({ month: "short", day: "numeric", hour: "numeric" }),
};

/** @param {Date} at */
function relative(at) {
  const ahead = (at.getTime() - Date.now()) / 1000;
  const seconds = Math.abs(ahead);
  if (seconds < 10) return ahead > 2 ? "in a moment" : "just now";
  if (seconds >= 14 * 86_400) return DATE.format(at);
  const [size, unit] = seconds < 60 ? [1, "s"] : seconds < 3600 ? [60, "min"] : seconds < 172_800 ? [3600, "h"] : [86_400, "days"];
  const length = `${Math.floor(seconds / size)} ${unit}`;
  return ahead > 0 ? `in ${length}` : `${length} ago`;
}

/** @param {ParentNode} root */
export function formatTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    if (Number.isNaN(at.getTime())) continue;
    const words = CLOCKS[time.dataset.clock ?? ""]?.format(at) ?? relative(at);
    if (time.textContent !== words) time.textContent = words;
    time.title ||= FULL.format(at);
  }
}

export function keepTimes() {
  formatTimes(document);
  setInterval(() => document.hidden || formatTimes(document), TICK_MS);
}
