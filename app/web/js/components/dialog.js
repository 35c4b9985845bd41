// Modal dialogs. The browser traps focus in the dialog, and closes it on Escape.

import { generateId, h } from "../dom.js";

/** Opens a form in a dialog. Resolves to the value passed to `dialog.close(value)`, or to "" if cancelled. */
export function openDialog(title, content, submitControl, onsubmit, cancelLabel = "Cancel") {
  const id = generateId();
  const cancelButton = h("button", { type: "button", onclick: () => dialog.close() }, cancelLabel);
  // A button takes the focus on click instead of on mouse-down. Otherwise the blurred field's `change` handler could
  // resize the dialog and move the button before mouse-up.
  const buttonRow = h(
    "div.actions.end",
    {
      onmousedown: (event) => event.target.closest("button") && event.preventDefault(),
      onclick: ({ target }) => target.closest("button")?.focus(),
    },
    cancelButton,
    submitControl,
  );
  const form = h("form.stack", h("h2", { id }, title), content, buttonRow);
  const dialog = h("dialog", { "aria-labelledby": id }, form);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    onsubmit(dialog);
  });
  const closed = new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue)));
  document.body.append(dialog);
  dialog.showModal();
  return closed.finally(() => dialog.remove());
}

/** Resolves to whether the user confirmed. */
export async function confirmAction(title, submitLabel, content, styleClass = "primary") {
  return Boolean(
    await openDialog(title, content, h(`button.${styleClass}`, submitLabel), (dialog) => dialog.close("yes")),
  );
}

export const confirmDeletion = (title, consequence) => confirmAction(title, "Delete", h("p", consequence), "danger");
