// The config editor. An edit's base revision changes only when it is saved, or its author says so.
/// <reference lib="dom" />

import { ApiError, request, showError } from "./api.js";
import { refresh } from "./live.js";
import { CodeArea, difference, element } from "./code-area.js";

/** @typedef {{severity: string, file?: string, line?: number, column?: number, message: string, help?: string}} Diagnostic */
/** A file as it is on disk. One that is not there has no revision. @typedef {{content: string, revision?: string}} Stored */

/** @param {string} path */
const encoded = (path) => path.split("/").map(encodeURIComponent).join("/");

/** @param {unknown} error */
const codeOf = (error) => error instanceof ApiError ? error.problem.code : undefined;

/** Renders a message, with its `quoted` parts as code. @param {string} text */
const withCodeSpans = (text) =>
  text.split(/`([^`]*)`/).map((part, place) => place % 2 ? element("code", "", part) : part);

class Editor {
  /** The version on disk that the open conflict is with. @type {Stored | undefined} */
  theirs;

  /** @param {HTMLFormElement} form */
  constructor(form) {
    this.form = form;
    this.pages = `${form.dataset.base}/config`;
    this.base = form.dataset.revision;
    this.area = new CodeArea(this.part("textarea"), this.part(".lines"));
  }

  /** @param {string} selector @returns {any} */
  part(selector) {
    return this.form.querySelector(selector);
  }

  /** @returns {string} */
  get path() {
    return this.form.dataset.path ?? this.part("#new-path").value.trim();
  }

  get url() {
    return `/api${this.pages}/files/${encoded(this.path)}`;
  }

  draw() {
    this.area.draw();
    this.part("#unsaved").hidden = !this.area.isEdited;
  }

  /** Runs one request's work at a time. @param {() => Promise<void>} work */
  async run(work) {
    if (this.form.ariaBusy) return;
    this.form.ariaBusy = "true";
    document.getElementById("toasts")?.replaceChildren();
    await work().catch(showError);
    this.form.ariaBusy = null;
  }

  /** @param {string} colour @param {string} headline @param {string} more @param {Diagnostic[]} diagnostics */
  showFindings(colour, headline, more, diagnostics = []) {
    const colours = new Map();
    const rows = diagnostics.map(({ severity, file, line, column, message, help }) => {
      const ownColour = severity === "error" ? "bad" : "needs-you";
      const where = this.locate(file, line, column);
      if (where.matches("button") && colours.get(line) !== "bad") colours.set(line, ownColour);
      const advice = element("span", "muted", ...withCodeSpans(help ?? ""));
      return element("div", `finding ${ownColour}`, where, element("p", "", ...withCodeSpans(message), "\n", advice));
    });
    const notice = element("p", `notice ${colour}`, element("strong", "", headline), " ", ...withCodeSpans(more));
    this.part("#findings").replaceChildren(notice, ...rows);
    this.area.mark(colours);
  }

  /** Makes a button that goes to a diagnostic's line, or a link to its file. @param {string} [file] @param {number} [line] @param {number} [column] */
  locate(file, line, column) {
    const listed = [...document.querySelectorAll("#tree [data-path]")].map((it) => it.getAttribute("data-path") ?? "");
    const path = [this.path, ...listed].filter((path) => `/${file}`.endsWith(`/${path}`))
      .sort((one, other) => other.length - one.length)[0];
    if (path === this.path && line) {
      const onclick = () => this.area.goTo(line, column ?? 1);
      return Object.assign(element("button", "", `Line ${line}`), { type: "button", onclick });
    }
    const words = [path ?? file ?? "Project", line].filter(Boolean).join(":");
    if (!path || path === this.path) return element("span", "", words);
    return Object.assign(element("a", "", words), { href: `${this.pages}/${encoded(path)}` });
  }

  /** @param {string} [refused] The headline, after a save that was refused. */
  async validate(refused) {
    const draft = { path: this.path, content: this.area.field.value };
    const { valid, diagnostics } = await request("POST", `/api${this.pages}/validate`, draft);
    if (valid && !refused) this.showFindings("good", "Valid.", "The whole project loads with this text.", diagnostics);
    else this.showFindings("bad", refused ?? "Not valid.", "The previous configuration still applies.", diagnostics);
  }

  /** @param {string | undefined} base */
  async save(base) {
    const content = this.area.field.value;
    let saved;
    try {
      saved = await request("PUT", this.url, { content, base_revision: base });
    } catch (error) {
      if (codeOf(error) === "edit_conflict") return this.showConflict(await this.stored());
      if (codeOf(error) === "invalid_config" || codeOf(error) === "literal_secret") return this.validate("Not saved.");
      throw error;
    }
    this.rebase({ content, revision: saved.revision });
    const next = saved.needs_resume ? " Press Resume to continue the work that a limit paused." : "";
    if (saved.applied) this.showFindings("good", "Saved.", `The change is in force.${next}`, saved.notices);
    else this.showFindings("needs-you", "Saved, but not applied:", saved.held_because, saved.notices);
    if (!this.form.dataset.path && !this.area.isEdited) location.assign(`${this.pages}/${encoded(this.path)}`);
    else refresh();
  }

  async delete() {
    if (!confirm(`Delete ${this.path}?`)) return;
    try {
      await request("DELETE", this.url, { base_revision: this.base });
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      this.showFindings("bad", "Not deleted:", error.message);
      return void refresh();
    }
    this.area.field.defaultValue = this.area.field.value;
    location.assign(this.pages);
  }

  /** @returns {Promise<Stored>} */
  stored() {
    return request("GET", this.url).catch((error) => codeOf(error) === "not_found" ? { content: "" } : Promise.reject(error));
  }

  /** Makes this the version that the edit is based on. @param {Stored} stored */
  rebase({ content, revision }) {
    const field = this.area.field;
    const typed = field.value;
    field.defaultValue = content;
    if (field.value !== typed) field.value = typed;
    [this.base, this.theirs] = [revision, undefined];
    this.part("#conflict").hidden = true;
    this.draw();
  }

  /** @param {Stored} stored */
  load(stored) {
    this.area.field.value = stored.content;
    this.rebase(stored);
    this.part("#findings").replaceChildren();
    this.area.mark(new Map());
  }

  /** @param {Stored} theirs */
  showConflict(theirs) {
    this.theirs = theirs;
    const what = theirs.revision ? "This is what changed." : "It has been deleted.";
    this.part("#conflict .notice span").textContent = `${what} Your text is below, and has not been saved.`;
    this.part("#conflict code").replaceChildren(...difference(this.area.field.defaultValue, theirs.content));
    this.part("#conflict").hidden = false;
    this.part("#findings").replaceChildren();
  }

  /** Follows the file while it is not being edited, and warns early when it is. */
  async follow() {
    const [seen, base] = [document.getElementById("on-disk")?.dataset.revision, this.base];
    if (!seen || seen === base || seen === this.theirs?.revision || this.form.ariaBusy) return;
    const stored = await this.stored();
    // The page, or this answer, may be older than a save of our own.
    if (this.form.ariaBusy || this.base !== base || stored.revision === base) return;
    if (this.area.isEdited) this.showConflict(stored);
    else this.load(stored);
  }
}

export function handleEditor() {
  const form = document.querySelector("form#editor");
  if (!(form instanceof HTMLFormElement)) return;
  const editor = new Editor(form);
  // The tab's own address shows whichever file is first, which may change during an edit.
  history.replaceState(null, "", form.dataset.path ? `${editor.pages}/${encoded(editor.path)}` : `${editor.pages}?new`);
  editor.draw();

  /** @type {Record<string, () => Promise<void> | void>} */
  const buttons = {
    validate: () => form.reportValidity() ? editor.validate() : undefined,
    delete: () => editor.delete(),
    overwrite: () => editor.save(editor.theirs?.revision),
    discard: () => editor.theirs && confirm("Discard what you typed?") ? editor.load(editor.theirs) : undefined,
  };
  for (const [id, act] of Object.entries(buttons)) {
    editor.part(`#${id}`)?.addEventListener("click", () => editor.run(async () => await act()));
  }
  form.addEventListener("input", () => {
    editor.draw();
    editor.part("#findings .good")?.remove();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (!editor.area.field.readOnly) editor.run(() => editor.save(editor.base));
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    form.requestSubmit();
  });
  document.addEventListener("volery:after", () => editor.follow().catch(showError));
  addEventListener("focus", refresh);
  addEventListener("beforeunload", (event) => editor.area.isEdited && event.preventDefault());
}
