// The config editor's text: a textarea over a copy of its lines, which gives them numbers and marks.
/// <reference lib="dom" />

/** Unchanged lines shown around a change. */
const CONTEXT = 2;

/** @param {string} tag @param {string} className @param {...(string | Node)} children */
export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export class CodeArea {
  /** @param {HTMLTextAreaElement} field @param {HTMLElement} lines */
  constructor(field, lines) {
    this.field = field;
    this.lines = lines;
  }

  get isEdited() {
    return this.field.value !== this.field.defaultValue;
  }

  draw() {
    const texts = this.field.value.split("\n");
    while (this.lines.children.length > texts.length) this.lines.lastChild?.remove();
    const drawn = [...this.lines.children];
    texts.forEach((text, place) => {
      const line = drawn[place] ?? this.lines.appendChild(element("div", ""));
      if (line.textContent !== text) line.textContent = text;
    });
  }

  /** @param {Map<number, string>} colours By line, from 1. */
  mark(colours) {
    [...this.lines.children].forEach((line, place) => line.className = colours.get(place + 1) ?? "");
  }

  /** Puts the caret there. Both count from 1. @param {number} line @param {number} column */
  goTo(line, column) {
    const texts = this.field.value.split("\n");
    const before = [...texts.slice(0, line - 1), [...texts[line - 1] ?? ""].slice(0, column - 1).join("")];
    const place = before.join("\n").length;
    this.field.focus({ preventScroll: true });
    this.field.setSelectionRange(place, place);
    this.lines.children[line - 1]?.scrollIntoView({ block: "nearest" });
  }
}

/** One hunk, from the first line that differs to the last. @param {string} before @param {string} after */
export function difference(before, after) {
  const [old, fresh] = [before.split("\n"), after.split("\n")];
  const shorter = Math.min(old.length, fresh.length);
  let [head, tail] = [0, 0];
  while (head < shorter && old[head] === fresh[head]) head++;
  while (head + tail < shorter && old.at(-1 - tail) === fresh.at(-1 - tail)) tail++;
  /** @param {string} kind @param {string} sign @param {string[]} lines */
  const spans = (kind, sign, lines) => lines.map((line) => element("span", kind, `${sign}${line}\n`));
  return [
    ...spans("hunk", "@@ ", [`line ${head + 1}`]),
    ...spans("same", " ", old.slice(Math.max(0, head - CONTEXT), head)),
    ...spans("removed", "-", old.slice(head, old.length - tail)),
    ...spans("added", "+", fresh.slice(head, fresh.length - tail)),
    ...spans("same", " ", old.slice(old.length - tail).slice(0, CONTEXT)),
  ];
}
