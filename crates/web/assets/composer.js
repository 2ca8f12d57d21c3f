// Writing to agents: the choice of an addressee, and a chat's keys and attachments.
/// <reference lib="dom" />

import { request, showError } from "./api.js";

/** The attachments of the next message, each with its upload's id once it has one. @type {Map<HTMLElement, unknown>} */
const attached = new Map();

/** @param {HTMLFormElement} form */
function showAttached(form) {
  form.querySelector("#attachments ul")?.replaceChildren(...attached.keys());
  const field = /** @type {HTMLInputElement} */ (form.querySelector("[name=attachments]"));
  field.value = attached.size ? JSON.stringify([...attached.values()]) : "";
  const isUploading = [...attached.values()].includes(null);
  form.querySelector("textarea")?.setCustomValidity(isUploading ? "Wait for the upload to finish." : "");
}

/** @param {HTMLFormElement} form @param {File} file */
async function attach(form, file) {
  const [chip, remove] = [document.createElement("li"), document.createElement("button")];
  Object.assign(remove, { type: "button", textContent: "×", ariaLabel: `Remove ${file.name}` });
  remove.onclick = () => {
    attached.delete(chip);
    showAttached(form);
  };
  chip.append(file.name, remove);
  chip.ariaBusy = "true";
  attached.set(chip, null);
  showAttached(form);
  try {
    const { id } = await request("POST", `${form.dataset.uploads}?name=${encodeURIComponent(file.name)}`, file);
    if (attached.has(chip)) attached.set(chip, id);
    chip.ariaBusy = null;
  } catch (error) {
    attached.delete(chip);
    showError(error);
  }
  showAttached(form);
}

/** @param {HTMLFormElement} form */
function handleAttachments(form) {
  const picker = /** @type {HTMLInputElement} */ (form.querySelector("[type=file]"));
  /** @param {FileList | null | undefined} files @param {Event} event */
  const take = (files, event) => {
    if (!files?.length) return;
    event.preventDefault();
    for (const file of files) attach(form, file);
  };
  form.querySelector("[data-attach]")?.addEventListener("click", () => picker.click());
  picker.addEventListener("change", (event) => {
    take(picker.files, event);
    picker.value = "";
  });
  // Text copied from a word processor also comes as a picture, which must not be attached.
  form.addEventListener("paste", (event) => {
    if (!event.clipboardData?.types.includes("text/rtf")) take(event.clipboardData?.files, event);
  });
  const root = document.documentElement;
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    root.classList.add("dropping");
  });
  addEventListener("dragleave", () => root.classList.remove("dropping"));
  addEventListener("drop", (event) => {
    root.classList.remove("dropping");
    take(event.dataTransfer?.files, event);
  });
  form.addEventListener("volery:sent", () => {
    attached.clear();
    showAttached(form);
  });
}

/** Names the field `recipient` or `channel`, after the group of its option. */
function nameAddressees() {
  for (const field of /** @type {NodeListOf<HTMLSelectElement>} */ (document.querySelectorAll("[data-addressee]"))) {
    field.name = field.selectedOptions[0]?.parentElement?.dataset.name ?? field.name;
  }
}

export function handleComposers() {
  document.addEventListener("submit", nameAddressees, { capture: true });
  for (const field of /** @type {NodeListOf<HTMLInputElement>} */ (document.querySelectorAll("[data-zone]"))) {
    field.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
  }
  const form = document.getElementById("composer");
  if (!(form instanceof HTMLFormElement)) return;
  handleAttachments(form);
  form.querySelector("textarea")?.addEventListener("keydown", (event) => {
    const isPlainEnter = event.key === "Enter" && !(event.shiftKey || event.ctrlKey || event.metaKey);
    // A phone's keyboard has no Shift-Enter for a new line.
    if (!isPlainEnter || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    form.requestSubmit();
  });
}
