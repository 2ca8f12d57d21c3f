// Sends the requests that change something. They carry the token, since the cookie allows only
// reading.
/// <reference lib="dom" />

const TOKEN = "volery.token";

/** Keeps the token of a sign-in link, and takes it out of the address. */
export function signIn() {
  const url = new URL(location.href);
  const token = url.searchParams.get("token");
  if (token === null) return;
  localStorage.setItem(TOKEN, token);
  url.searchParams.delete("token");
  history.replaceState(null, "", url);
}

/** What the API says of a request that it refused. */
export class ApiError extends Error {
  /** @param {{code: string, message: string, remedy: string}} problem */
  constructor(problem) {
    super(problem.message);
    this.problem = problem;
  }
}

/**
 * Sends JSON, or a file as it is, and returns the answer's JSON.
 * @param {string} method
 * @param {string} url
 * @param {unknown} [body]
 * @param {string} [key] An idempotency key, which makes a retry harmless.
 * @returns {Promise<any>}
 */
export async function request(method, url, body, key) {
  const headers = new Headers({ authorization: `Bearer ${localStorage.getItem(TOKEN)}` });
  if (key) headers.set("idempotency-key", key);
  if (!(body instanceof Blob)) headers.set("content-type", "application/json");
  const response = await fetch(url, { method, headers, body: body instanceof Blob ? body : JSON.stringify(body) });
  const answer = response.status === 204 ? null : await response.json();
  if (!response.ok) throw new ApiError(answer.error);
  return answer;
}

/** @param {unknown} error */
export function showError(error) {
  const toast = document.createElement("button");
  toast.className = error instanceof ApiError ? "toast" : "toast unanswered";
  toast.textContent = error instanceof ApiError
    ? `${error.message}\n${error.problem.remedy}`
    : "The server did not answer. What you typed is kept, so try again.";
  toast.onclick = () => toast.remove();
  document.getElementById("toasts")?.replaceChildren(toast);
}
