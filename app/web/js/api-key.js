// The API key, stored in sessionStorage.

import { confirmAction } from "./components/dialog.js";
import { renderField } from "./components/forms.js";
import { renderNotice } from "./components/status.js";
import { h } from "./dom.js";

let pendingPrompt = null;

export const getApiKey = () => sessionStorage.getItem("key");

/** Resolves to whether a key was entered. Concurrent unauthorised requests share one dialog. */
export function requestApiKey(wasRejected) {
  pendingPrompt ??= showKeyDialog(wasRejected).finally(() => (pendingPrompt = null));
  return pendingPrompt;
}

async function showKeyDialog(wasRejected) {
  const input = h("input", {
    type: "password",
    required: true,
    autocomplete: "current-password",
    pattern: "[ -~]+", // printable ASCII, which is valid in an HTTP header
    title: "Unaccented letters, digits and punctuation",
  });
  const isSubmitted = await confirmAction("This service needs a key", "Unlock", [
    wasRejected && renderNotice("bad", "That key was not accepted."),
    renderField(
      "Key",
      input,
      "Whoever runs the service set it as HYPERFILL_API_KEY. It is kept until you close this tab.",
    ),
  ]);
  if (isSubmitted) sessionStorage.setItem("key", input.value.trim());
  return isSubmitted;
}
