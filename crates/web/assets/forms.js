// Sends a `<form data-api=URL>` to the API as JSON.
//
// On the form: `data-method` (POST), `data-confirm` (a question), `data-then` (where to go, with
// `{field}` from the answer). On a field: `data-type` of `number`, `json` or `lines`. An empty field is
// left out, and a checkbox is a boolean. The form then gets a `volery:sent` event with the answer.
/// <reference lib="dom" />

import { ApiError, request, showError } from "./api.js";

/** The last try of each form that got no answer. @type {WeakMap<HTMLFormElement, {sent: string, key: string}>} */
const unanswered = new WeakMap();

/** Reads a data attribute. A form's field named `dataset` would hide that property. @param {Element | null} element @param {string} name */
const data = (element, name) => element?.getAttribute(`data-${name}`) ?? undefined;

/** @param {HTMLInputElement} field @returns {unknown} */
function valueOf(field) {
  if (field.type === "checkbox") return field.checked;
  if (field.value === "") return undefined;
  switch (field.dataset.type) {
    case "number":
      return Number(field.value);
    case "lines":
      return field.value.split("\n").filter((line) => line.trim());
    case "json":
      try {
        return JSON.parse(field.value);
      } catch (error) {
        throw new ApiError({ code: "invalid_input", message: `${field.name} is not JSON.`, remedy: String(error) });
      }
    default:
      return field.value;
  }
}

/** @param {HTMLFormElement} form @param {HTMLElement | null} button */
async function send(form, button) {
  const fields = /** @type {HTMLInputElement[]} */ ([...form.querySelectorAll("[name]")]).filter((field) =>
    field.matches("button") ? field === button : field.type !== "file" && (field.type !== "radio" || field.checked)
  );
  const body = Object.fromEntries(fields.map((field) => [field.name, valueOf(field)]));
  const url = data(button, "api") ?? data(form, "api") ?? "";
  const [sent, last] = [url + JSON.stringify(body), unanswered.get(form)];
  const key = last?.sent === sent ? last.key : crypto.getRandomValues(new Uint32Array(4)).join("-");
  unanswered.set(form, { sent, key });
  const [typed, next] = [fields.map((field) => field.value), data(form, "then")];
  const answer = await request(data(form, "method") ?? "POST", url, body, key);
  unanswered.delete(form);
  for (const [place, field] of fields.entries()) {
    // What was typed while the request was under way has not been sent.
    if (field.matches("textarea, input[type=text]") && field.value === typed[place]) field.value = field.defaultValue;
  }
  document.getElementById("toasts")?.replaceChildren();
  form.dispatchEvent(new CustomEvent("volery:sent", { bubbles: true, detail: answer }));
  const then = next?.replace(/{(\w+)}/g, (_, field) => encodeURIComponent(answer[field]));
  if (then) location.assign(then);
}

export function handleForms() {
  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (!(form instanceof HTMLFormElement) || !data(form, "api")) return;
    event.preventDefault();
    const question = data(form, "confirm");
    if (form.ariaBusy || (question && !confirm(question))) return;
    form.ariaBusy = "true";
    send(form, event.submitter).catch(showError).finally(() => form.ariaBusy = null);
  });
  // The second click of a double click could land on the next approval, which has slid into place.
  document.addEventListener("click", (event) => {
    const button = event.target instanceof Element && event.target.closest("form[data-api] button");
    if (button && event.detail > 1) event.preventDefault();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target instanceof HTMLTextAreaElement) {
      event.target.form?.requestSubmit();
    }
  });
}
