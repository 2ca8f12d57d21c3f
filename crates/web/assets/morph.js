// Makes the page look like a fresh copy of it, and keeps focus, scrolling, typing and open details.
// An element with an `id` is matched by it, wherever it has gone; any other by its tag and first class.
// One with `data-keep` belongs to a script, and is left alone.
/// <reference lib="dom" />

/** Attributes that the reader or a script sets. */
const LOCAL = new Set(["open", "aria-busy"]);

/** The old elements that have not been matched yet, by id. @typedef {Map<string | null, Element>} Unused */

/** @param {Node} node */
const idOf = (node) => node instanceof Element ? node.getAttribute("id") : null;

/** @param {Node} node */
const kindOf = (node) => node instanceof Element ? `${node.nodeName}.${node.classList[0]}` : node.nodeName;

/** @param {Element} old @param {Element} fresh */
export function morph(old, fresh) {
  const focused = document.activeElement;
  update(old, fresh, new Map([...old.querySelectorAll("[id]")].map((element) => [idOf(element), element])));
  // Moving an element takes its focus away.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** @param {Node} old @param {Node} fresh @param {Unused} unused */
function update(old, fresh, unused) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep") && fresh.hasAttribute("data-keep")) return;
  for (const name of old.getAttributeNames()) {
    if (!LOCAL.has(name) && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const name of fresh.getAttributeNames()) {
    const value = fresh.getAttribute(name) ?? "";
    if (!LOCAL.has(name) && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  updateChildren(old, fresh, unused);
}

/** @param {Element} old @param {Element} fresh @param {Unused} unused */
function updateChildren(old, fresh, unused) {
  const wanted = new Set([...fresh.childNodes].map(idOf));
  for (const child of [...old.childNodes]) {
    if (idOf(child) !== null && !wanted.has(idOf(child))) child.remove();
  }
  /** The last child that is in its place. @type {Node | null} */
  let done = null;
  const next = () => done ? done.nextSibling : old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const match = counterpart(child, next(), unused) ?? (holdsOld(child, unused) ? child.cloneNode(false) : child);
    if (match.parentNode === old) { while (next() !== match) next()?.remove(); }
    else old.insertBefore(match, next());
    if (match !== child) update(match, child, unused);
    done = match;
  }
  while (next()) next()?.remove();
}

/** @param {Node} fresh @param {Node | null} from @param {Unused} unused @returns {Node | undefined} */
function counterpart(fresh, from, unused) {
  if (idOf(fresh) !== null) {
    const old = unused.get(idOf(fresh));
    unused.delete(idOf(fresh));
    return old?.nodeName === fresh.nodeName ? old : undefined;
  }
  for (let old = from; old && idOf(old) === null; old = old.nextSibling) {
    if (kindOf(old) === kindOf(fresh)) return old;
    // A text node only matches the next node, so that no element is dropped for its sake.
    if (!(fresh instanceof Element)) return;
  }
}

/** Whether a new element wraps one that the page already has. @param {Node} fresh @param {Unused} unused */
function holdsOld(fresh, unused) {
  return fresh instanceof Element && !fresh.hasAttribute("data-keep") &&
    [...fresh.querySelectorAll("[id]")].some((inner) => unused.has(idOf(inner)));
}
