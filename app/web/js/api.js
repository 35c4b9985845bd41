// HTTP client for the service. Paths are relative, so the page also works under a reverse proxy's path prefix.

import { getApiKey, requestApiKey } from "./api-key.js";
import { h } from "./dom.js";
import { buildQueryString } from "./router.js";

const RETRY_DELAY_MILLISECONDS = 1000;
let reconnection = null;

/**
 * An error response, with the fields of its problem document. On a network error, `status` is 0 and `reconnected`
 * resolves when the service is reachable again.
 */
class ApiError extends Error {
  constructor(status, { message, ...fields }) {
    super(message);
    Object.assign(this, fields, { status });
  }
}

export const getJson = async (path, query) => (await sendRequest("GET", path, query)).json();
export const getBlob = async (path, query) => (await sendRequest("GET", path, query)).blob();
export const postJson = async (path, body = {}, query = {}) => (await sendRequest("POST", path, query, body)).json();
export const patchJson = (path, body) => sendRequest("PATCH", path, {}, body);
export const deleteResource = (path, query) => sendRequest("DELETE", path, query);

/** Builds a multipart request body. Falsy values are omitted. */
export function buildFormData(values) {
  const form = new FormData();
  for (const [name, value] of Object.entries(values)) if (value) form.append(name, value);
  return form;
}

/**
 * Fetches a response and saves it as a file, since a link cannot send the Authorization header. Resolves to the file
 * name and the export warnings. `fileName` overrides the service's.
 */
export async function downloadFile(path, query, body, fileName) {
  const response = await sendRequest(body ? "POST" : "GET", path, query, body);
  const name =
    fileName ?? decodeURIComponent(response.headers.get("content-disposition").split("filename*=UTF-8''")[1]);
  saveBlob(await response.blob(), name);
  return { name, exportWarnings: JSON.parse(response.headers.get("hyperfill-losses") ?? "[]") };
}

export function saveBlob(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const waitBeforeRetry = () => new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MILLISECONDS));

async function waitUntilReachable() {
  do await waitBeforeRetry();
  while (!(await fetch("health").catch(() => null))?.ok);
  reconnection = null;
}

async function sendRequest(method, path, query = {}, body = undefined) {
  const key = getApiKey();
  const isJson = body !== undefined && !(body instanceof FormData);
  const response = await fetch(path + buildQueryString(query), {
    method,
    headers: { ...(key && { Authorization: `Bearer ${key}` }), ...(isJson && { "Content-Type": "application/json" }) },
    body: isJson ? JSON.stringify(body) : body,
  }).catch(() => {
    reconnection ??= waitUntilReachable();
    throw new ApiError(0, {
      message: "The service can't be reached. Check that it is still running.",
      reconnected: reconnection,
    });
  });
  if (response.ok) return response;
  if (response.status === 401) {
    if (getApiKey() !== key || (await requestApiKey(Boolean(key)))) return sendRequest(method, path, query, body);
    throw new ApiError(401, { message: "This service needs its key." });
  }
  const problem = await response.json().catch(() => ({}));
  if (problem.code === "still_training") {
    await waitBeforeRetry(); // a model from an earlier version is being retrained
    return sendRequest(method, path, query, body);
  }
  if (problem.code === "internal_error")
    problem.message = `This is a fault in hyperfill. The service's log has it under ${problem.request_id}.`;
  throw new ApiError(response.status, { message: `The service answered ${response.status}.`, ...problem });
}
