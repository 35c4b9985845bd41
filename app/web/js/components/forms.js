// Form components.

import { generateId, h, setChildren } from "../dom.js";
import { renderError } from "./status.js";

/** `control` is an input, or a widget that contains one. */
export function renderField(label, control, hint) {
  const input = control.querySelector("input") ?? control;
  const note = hint && h("p.hint", { id: generateId() }, hint);
  input.id = generateId();
  if (note) input.setAttribute("aria-describedby", note.id);
  return h("div.field", h("label", { for: input.id }, label), control, note);
}

/** Each item of `options` is `[value, label]`. */
export function renderSelect(attributes, options, selectedValue) {
  const renderOption = ([value, label]) => h("option", { value, selected: value === selectedValue }, label);
  return h("select", attributes, options.map(renderOption));
}

export const renderCheckbox = (attributes, ...label) =>
  h("label.check", h("input", { type: "checkbox", ...attributes }), label);

/** Renders a radio button or checkbox styled as a card. */
export const renderChoiceCard = (attributes, title, hint, ...children) =>
  h("label.choice", h("input", attributes), h("span", h("strong", title), hint && h("span.hint", hint), children));

/** Creates a form with a submit button. `handler` receives the FormData. Its errors are shown next to the button. */
export function createForm(label, handler, ...content) {
  const [errorContainer, submitButton] = [h("div.slot"), h("button.primary", label)];
  // A text field fires `change` at the mouse-down that blurs it. Removing the error then would move the button from
  // under the pointer, so `input` removes it earlier.
  const clearError = () => setChildren(errorContainer);
  const element = h(
    "form.stack.loose",
    { onsubmit, oninput: clearError, onchange: clearError },
    content,
    errorContainer,
    h("div.actions", submitButton),
  );
  // The browser cannot focus an invalid field inside a closed <details> element.
  element.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);

  async function onsubmit(event) {
    event.preventDefault();
    if (submitButton.ariaBusy) return;
    try {
      if (element.querySelector("[aria-busy]")) throw new Error("A file is still being read. Wait a moment.");
      submitButton.ariaBusy = "true";
      clearError();
      await handler(new FormData(element));
    } catch (error) {
      setChildren(errorContainer, renderError(error));
      submitButton.focus();
    }
    submitButton.ariaBusy = null;
  }
  return element;
}

export const renderDisclosure = (summary, ...content) => h("details", h("summary", summary), h("div.stack", content));

/** Renders a disclosure of form fields. It starts open if any is prefilled, so that no hidden value is submitted. */
export const renderOptionalFields = (summary, isPrefilled, ...content) =>
  Object.assign(renderDisclosure(summary, content), { open: isPrefilled });
