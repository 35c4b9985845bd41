// The selected suggestions: the selection toolbar, and the review dialog that precedes an export.

import { downloadFile, postJson } from "../api.js";
import { h, setChildren } from "../dom.js";
import { formatCount, formatGrowthRate, formatNumber } from "../format.js";
import { buildRoute, navigate } from "../router.js";
import { openDialog } from "./dialog.js";
import { createFormatPicker } from "./export.js";
import { renderCheckbox } from "./forms.js";
import { getModelName } from "./model-picker.js";
import { getSuggestionLabel, renderCycle, renderRejection, renderSuggestion, renderWarnings } from "./predictions.js";
import { createActionButton, loadContent, renderError, renderNotice } from "./status.js";

/** Returns the sessionStorage key of a selection. Models that rank the same candidates have the same key. */
function getStorageKey({ id, hypergraph, pool, pool_report, references, settings }) {
  const candidateSource = pool_report || references.length ? (pool ?? (references.join() || id)) : settings.target;
  return `ticked ${hypergraph} ${candidateSource}`;
}

const loadSelection = (model) => new Set(JSON.parse(sessionStorage.getItem(getStorageKey(model))));

export function createSelectionBar(context) {
  const { model, models, terminology, buildLink } = context;
  const selectedIds = loadSelection(model);
  const status = h("p", { role: "status" });
  let [checkboxes, clearedIds] = [new Map(), []];

  const renderButton = (label, onclick) => h("button.quiet", { type: "button", onclick }, label);
  const selectPageButton = renderButton("Tick this page", () => setSelected([...checkboxes.keys()], true));
  const clearButton = renderButton("Clear", () =>
    clearedIds.length ? setSelected(clearedIds, true) : setSelected([...selectedIds], false, [...selectedIds]),
  );
  const reviewButton = h(
    "button.primary",
    { type: "button", onclick: () => openReviewDialog(context, selectedIds, setSelected) },
    "Review and download",
  );
  const otherModel = models.find(
    (candidateModel) => getStorageKey(candidateModel) !== getStorageKey(model) && loadSelection(candidateModel).size,
  );
  const otherSelectionLink =
    otherModel &&
    h(
      "a.hint",
      { href: buildLink("suggestions", { model: otherModel.id }) },
      `${formatNumber(loadSelection(otherModel).size)} ticked under ${getModelName(otherModel)}`,
    );

  function setSelected(ids, isSelected, undoableIds = []) {
    for (const id of ids) selectedIds[isSelected ? "add" : "delete"](id);
    for (const [id, checkbox] of checkboxes) checkbox.checked = selectedIds.has(id);
    sessionStorage.setItem(getStorageKey(model), JSON.stringify([...selectedIds]));
    clearedIds = undoableIds;
    reviewButton.disabled = !selectedIds.size;
    setChildren(clearButton, clearedIds.length ? "Undo" : "Clear").hidden = !selectedIds.size && !clearedIds.length;
    setChildren(
      status,
      selectedIds.size
        ? h("strong", `${formatNumber(selectedIds.size)} ticked`)
        : `Tick the ${terminology.edges} to add.`,
    );
  }

  /** Returns a map from suggestion id to checkbox for the current page. */
  function createCheckboxes(suggestions) {
    const createCheckbox = (suggestion) =>
      h("input", {
        type: "checkbox",
        checked: selectedIds.has(suggestion.id),
        "aria-label": `Add ${getSuggestionLabel(context, suggestion)}`,
        onchange: ({ target }) => setSelected([suggestion.id], target.checked),
      });
    checkboxes = new Map(suggestions.map((suggestion) => [suggestion.id, createCheckbox(suggestion)]));
    selectPageButton.hidden = !checkboxes.size;
    return checkboxes;
  }

  setSelected([], true);
  createCheckboxes([]);
  return {
    element: h("div.basket", h("div.actions", status, selectPageButton, clearButton, otherSelectionLink), reviewButton),
    createCheckboxes,
    setSelected,
  };
}

/**
 * Shows the safety check results for `selectedIds`, then enables the download. `setSelected(ids, isSelected)` updates
 * the selection.
 */
export function openReviewDialog(context, selectedIds, setSelected) {
  const { hypergraph, model, terminology } = context;
  const container = h("div.stack", { tabindex: -1, autofocus: true });
  const [controls, exportStatus, errorContainer] = [h("div.actions"), h("div.slot"), h("div.slot")];
  let skipChecks = false;
  const buildRequestBody = () => ({ model: model.id, suggestions: [...selectedIds], insist: skipChecks });

  function deselectIds(ids) {
    setSelected(ids, false);
    if (!selectedIds.size) return container.closest("dialog").close();
    container.focus();
    loadReview();
  }

  function renderEntry(entry, content) {
    const label = `Untick ${getSuggestionLabel(context, entry)}`;
    const button = h(
      "button.quiet",
      { type: "button", "aria-label": label, onclick: () => deselectIds([entry.id]) },
      "Untick",
    );
    return h("li", h("div.what", content), button);
  }

  /** Creates a button that shows its error inside the dialog, since a modal dialog covers toasts. */
  const createDialogAction = (selector, label, handler) =>
    createActionButton(selector, label, async () => {
      setChildren(errorContainer, await handler().catch(renderError));
      (errorContainer.hasChildNodes() ? errorContainer : exportStatus).scrollIntoView({ block: "nearest" });
    });

  function setUpControls({ safe, added, refused: rejected }) {
    const { select, status, showDownload } = createFormatPicker({
      ...hypergraph,
      directed: hypergraph.directed && added.every(({ tail }) => tail),
    });
    setChildren(exportStatus, status);
    select.addEventListener("change", () => status.scrollIntoView({ block: "nearest" }));
    const downloadButton = createDialogAction("button.primary", "Download", async () =>
      showDownload(
        await downloadFile(`hypergraphs/${hypergraph.id}/export`, { format: select.value }, buildRequestBody()),
      ),
    );
    const storeButton = createDialogAction("button", "Keep as new data", async () => {
      const child = await postJson(`hypergraphs/${hypergraph.id}/children`, buildRequestBody());
      container.closest("dialog").close();
      navigate(buildRoute(child.id, "data"));
    });
    function setSkipChecks(shouldSkip) {
      skipChecks = shouldSkip;
      downloadButton.disabled = storeButton.disabled = !safe && !skipChecks;
    }
    setSkipChecks(false);
    setChildren(controls, storeButton, select, downloadButton);
    return (
      !safe &&
      h(
        "div.actions.apart",
        h(
          "button",
          { type: "button", onclick: () => deselectIds(rejected.map(({ id }) => id)) },
          "Untick those that failed",
        ),
        renderCheckbox({ onchange: ({ target }) => setSkipChecks(target.checked) }, "Add them all the same"),
      )
    );
  }

  async function renderReview() {
    const requestedIds = [...selectedIds];
    const review = await postJson("review", { model: model.id, suggestions: requestedIds });
    if (requestedIds.length !== selectedIds.size) return null;
    const { safe, summary, added, refused: rejected, growth_before, growth_after, notes, draft_cycles } = review;
    const growthText =
      growth_after !== null &&
      ` Growth on its own medium: ${formatGrowthRate(growth_before)} before, ${formatGrowthRate(growth_after)} after.`;
    const failureText = `${rejected.length} of ${formatCount(requestedIds.length, terminology.edge)} failed the checks.`;
    return [
      renderNotice(safe ? "good" : "bad", h("p", safe ? [summary, growthText] : failureText)),
      setUpControls(review),
      h(
        "ul.entries.slot",
        rejected.map((entry, index) => renderEntry(entry, renderRejection(entry, index === 0))),
      ),
      h(
        "ul.entries.slot",
        added.map((entry) => renderEntry(entry, [renderSuggestion(context, entry), renderWarnings(entry)])),
      ),
      notes.map((note) => h("p.hint", note)),
      draft_cycles.map(renderCycle),
    ];
  }

  function loadReview() {
    for (const element of [controls, exportStatus, errorContainer]) setChildren(element);
    loadContent(container, "Checking…", renderReview);
  }

  loadReview();
  return openDialog(
    `Your ticked ${terminology.edges}`,
    [container, exportStatus, errorContainer],
    controls,
    () => {},
    "Close",
  );
}
