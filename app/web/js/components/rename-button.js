// A button that renames a hypergraph or a model.

import { patchJson } from "../api.js";
import { h } from "../dom.js";
import { reloadRoute } from "../router.js";
import { confirmAction } from "./dialog.js";
import { renderField } from "./forms.js";
import { createActionButton } from "./status.js";

export function createRenameButton(selector, label, path, name) {
  return createActionButton(selector, label, async () => {
    const input = h("input", { value: name, required: true, pattern: ".*\\S.*", onfocus: () => input.select() });
    if (!(await confirmAction(`Rename ${name}`, "Rename", renderField("Name", input)))) return;
    await patchJson(path, { name: input.value.trim() });
    reloadRoute();
  });
}
