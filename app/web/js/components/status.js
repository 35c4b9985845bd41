// Loading, empty and error states, notices and toasts.

import { h, setChildren } from "../dom.js";

const latestRequestIds = new WeakMap();

export const renderSpinner = (message) => h("p.waiting", { role: "status" }, h("span.spinner"), message);

export const renderEmptyState = (title, text, ...actions) =>
  h("div.empty", h("h2", title), h("p", text), actions.some(Boolean) && h("div.actions", actions));

/** `severity` is "good", "warn", "bad" or "plain". */
export const renderNotice = (severity, ...content) =>
  h(`div.notice.${severity}`, { role: severity === "bad" && "alert" }, content);

/** Renders an error. A network error is removed when the service is reachable again. */
export function renderError(error, ...actions) {
  const element = renderNotice("bad", h("p", error.message), actions);
  error.reconnected?.then(() => element.remove());
  return element;
}

/** Sets the children of `container` to the result or error of `renderContent`. A later call supersedes this one. */
export async function loadContent(container, message, renderContent, { fallbackAction } = {}) {
  const requestId = Symbol();
  latestRequestIds.set(container, requestId);
  const spinnerTimer = setTimeout(
    () => latestRequestIds.get(container) === requestId && setChildren(container, renderSpinner(message)),
    200,
  );
  let content;
  try {
    content = await renderContent();
  } catch (error) {
    if (error.status === undefined) reportError(error); // a bug in the page, not an API error
    const retry = () => loadContent(container, message, renderContent, { fallbackAction });
    const isRetryable = ![404, 413, 422].includes(error.status);
    const retryButton = isRetryable && h("button", { type: "button", onclick: retry }, "Try again");
    content = renderError(error, retryButton, fallbackAction);
    error.reconnected?.then(() => latestRequestIds.get(container) === requestId && container.isConnected && retry());
  }
  clearTimeout(spinnerTimer);
  if (latestRequestIds.get(container) === requestId) setChildren(container, content);
}

/** Creates a button that is marked busy while `handler` runs, and shows its error in a toast. */
export function createActionButton(selector, label, handler) {
  const button = h(selector, { type: "button", onclick: handleClick }, label);
  async function handleClick() {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    try {
      await handler();
    } catch (error) {
      showToast(renderError(error));
    }
    button.ariaBusy = null;
  }
  return button;
}

/** Shows a notice as a toast until it is dismissed or the route changes. */
export function showToast(element) {
  element.append(h("button.quiet", { type: "button", onclick: () => element.remove() }, "Dismiss"));
  setChildren(document.getElementById("toasts"), element);
  addEventListener("hashchange", () => element.remove(), { once: true });
}
