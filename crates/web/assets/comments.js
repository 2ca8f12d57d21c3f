// Comments on the lines of a diff. They are kept for the browser's tab until their form sends them, as
// one message. A comment sits in its line, or in the form while the page does not have that line.
/// <reference lib="dom" />

const STORAGE = "volery.comments";

/**
 * `form` and `line` are ids of elements. `place` is the path and the line's number.
 * @typedef {{form: string, line: string, place: string, quote: string, text: string}} LineComment
 */

/** @type {LineComment[]} */
let comments = JSON.parse(sessionStorage.getItem(STORAGE) ?? "[]");
/** @type {Map<LineComment, HTMLElement>} */
const boxes = new Map();
/** The texts that each form last sent. @type {WeakMap<EventTarget, Map<LineComment, string>>} */
const sent = new WeakMap();

/** @param {Element} form */
const writtenFor = (form) => comments.filter((it) => it.form === form.id && it.text.trim());

/** @param {LineComment} comment */
function remove(comment) {
  boxes.get(comment)?.remove();
  boxes.delete(comment);
  comments = comments.filter((it) => it !== comment);
  save();
}

function save() {
  sessionStorage.setItem(STORAGE, JSON.stringify(comments.filter((it) => it.text.trim())));
  placeComments();
}

/** @param {LineComment} comment */
function boxOf(comment) {
  const known = boxes.get(comment);
  if (known) return known;
  const box = Object.assign(document.createElement("div"), { className: "comment" });
  const quote = Object.assign(document.createElement("code"), { textContent: `${comment.place}\n${comment.quote}` });
  const field = Object.assign(document.createElement("textarea"), { value: comment.text, dir: "auto", rows: 2 });
  const discard = Object.assign(document.createElement("button"), { type: "button", textContent: "Discard" });
  field.ariaLabel = field.placeholder = `Comment on ${comment.place}`;
  field.setAttribute("form", comment.form);
  field.oninput = () => {
    comment.text = field.value;
    save();
  };
  discard.onclick = () => remove(comment);
  box.append(quote, field, discard);
  boxes.set(comment, box);
  return box;
}

/** Call it after a diff has changed. `typing` gets the focus back if it has to move. @param {Element | null} [typing] */
export function placeComments(typing) {
  for (const form of /** @type {NodeListOf<HTMLFormElement>} */ (document.querySelectorAll("form.comments"))) {
    const own = comments.filter((it) => it.form === form.id);
    for (const comment of own) {
      const [box, home] = [boxOf(comment), document.getElementById(comment.line) ?? form.querySelector(".outdated")];
      if (box.parentNode === home) continue;
      home?.append(box);
      if (typing instanceof HTMLElement && box.contains(typing)) typing.focus();
    }
    const [count, button] = [writtenFor(form).length, form.querySelector("button.primary")];
    form.hidden = own.length === 0;
    button?.toggleAttribute("disabled", count === 0);
    button?.replaceChildren(count > 1 ? `Send ${count} comments` : "Send comment");
  }
}

/** @param {MouseEvent} event */
function open({ target }) {
  if (!(target instanceof HTMLElement && target.matches(".gutter"))) return;
  const [line, form] = [target.parentElement, target.closest("[data-comments]")?.getAttribute("data-comments")];
  if (!line || !form) return;
  if (!comments.some((it) => it.line === line.id)) {
    const path = line.closest("[data-path]")?.getAttribute("data-path");
    const place = `${path}:${target.dataset.new ?? `${target.dataset.old} (a removed line)`}`;
    comments.push({ form, line: line.id, place, quote: line.textContent?.slice(1) ?? "", text: "" });
    placeComments();
  }
  line.querySelector("textarea")?.focus();
}

/** @param {SubmitEvent} event */
function writeMessage(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement && form.matches(".comments")) || form.ariaBusy) return;
  const written = writtenFor(form);
  const parts = written.map(({ place, quote, text }) => `${place}\n> ${quote}\n${text.trim()}`);
  const message = ["Address these comments on your changes.", ...parts].join("\n\n");
  form.querySelector("[name=message]")?.setAttribute("value", written.length ? message : "");
  sent.set(form, new Map(written.map((it) => [it, it.text])));
}

export function handleComments() {
  /** @type {Element | null} */
  let typing = null;
  document.addEventListener("click", open);
  // This comes before `forms.js` reads the form.
  document.addEventListener("submit", writeMessage, { capture: true });
  document.addEventListener("volery:sent", ({ target }) => {
    // What was typed while the request was under way has not been sent.
    for (const [comment, text] of (target && sent.get(target)) ?? []) if (comment.text === text) remove(comment);
  });
  document.addEventListener("volery:before", () => typing = document.activeElement);
  document.addEventListener("volery:after", () => placeComments(typing));
  placeComments();
}
