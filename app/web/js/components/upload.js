// File upload and drop zones. An ambiguous file is stored only after the user has chosen its read options.

import { buildFormData, deleteResource, postJson } from "../api.js";
import { h, setChildren } from "../dom.js";
import { formatCount, getTerminology } from "../format.js";
import { renderSample } from "./import-report.js";
import { promptReadOptions } from "./read-dialog.js";
import { READ_OPTIONS } from "./option-labels.js";
import { renderError, renderNotice, renderSpinner, showToast } from "./status.js";

/** Maps the id of each hypergraph uploaded since page load to its file and read options. */
export const uploads = new Map();

/** Resolves to the stored hypergraph, or to null if the user cancelled. */
export const importFile = (file) =>
  storeFile(file, {}).catch((initialError) => importWithDialog(file, { initialError }));

/**
 * `dialogOptions` is passed to `promptReadOptions`. `destination` has the optional keys `name`, `parent` and `train`.
 */
export function importWithDialog(file, dialogOptions, destination = {}) {
  return promptReadOptions({
    file,
    optionLabels: READ_OPTIONS,
    submitLabel: "Import",
    renderPreview: async (options) => renderImportPreview(await uploadFile(file, options, destination, true)),
    commit: (options) => storeFile(file, options, destination),
    rollback: ({ id }) => deleteResource(`hypergraphs/${id}`),
    ...dialogOptions,
  });
}

function uploadFile(file, options, { parent, name, train = false }, dryRun) {
  const path = parent ? `hypergraphs/${parent}/children` : "hypergraphs";
  return postJson(path, buildFormData({ ...options, name, file }), { train, dry_run: dryRun });
}

async function storeFile(file, options, destination = {}) {
  const stored = await uploadFile(file, options, destination, false);
  if (!destination.parent) uploads.set(stored.id, { file, options });
  return stored;
}

function renderImportPreview(preview) {
  const terminology = getTerminology(preview);
  const sizeText = `${formatCount(preview.hyperedge_count, terminology.edge)} and ${formatCount(preview.node_count, terminology.node)}`;
  return h(
    "div.stack",
    renderNotice("good", h("p", `Read this way, it has ${sizeText}. The first are:`)),
    renderSample(preview.report),
  );
}

/**
 * Calls `readFile` on each dropped or chosen file in sequence, then `onload` with the results. `readFile` resolves to
 * a result, or to null if the user cancelled. By default it stores a hypergraph.
 */
export function createDropzone({ title, hint, label = "Choose a file", readFile = importFile }, onload) {
  const input = h("input.unseen", { type: "file", multiple: true, onchange: () => processFiles([...input.files]) });
  const prompt = [h("strong", title), h("span.hint", hint), h("span.button", label)];
  const content = h("span.prompt", prompt);
  const zone = h("label.dropzone", input, content);
  const [queue, results] = [[], []];
  zone.addEventListener("dragover", () => zone.classList.add("over"));
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));
  zone.addEventListener("drop", (event) => {
    zone.classList.remove("over");
    processFiles([...event.dataTransfer.files]);
  });

  async function processFiles(files) {
    queue.push(...files);
    if (zone.ariaBusy) return;
    zone.ariaBusy = "true";
    while (queue.length) {
      const file = queue.shift();
      setChildren(content, renderSpinner(`Reading ${file.name}…`));
      results.push(await readFile(file).catch((error) => void showToast(renderError(error))));
    }
    zone.ariaBusy = null;
    input.value = ""; // otherwise, choosing the same file again fires no change event
    setChildren(content, prompt);
    const loadedResults = results.splice(0).filter(Boolean);
    if (loadedResults.length && zone.isConnected) onload(loadedResults);
  }
  return zone;
}
