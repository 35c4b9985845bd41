// Dialog that prompts for a file's read options and previews the result.

import { generateId, h, setChildren } from "../dom.js";
import { applyTerminology } from "../format.js";
import { openDialog } from "./dialog.js";
import { renderChoiceCard, renderDisclosure, renderField, renderSelect } from "./forms.js";
import { renderHyperedgePreview } from "./import-report.js";
import { FILE_OPTIONS, LAYOUT_OPTIONS, replaceOptionNames } from "./option-labels.js";
import { loadContent, renderError, renderNotice } from "./status.js";

const DEFAULT_TERMINOLOGY = { node: "member", edge: "group" }; // used until the file is parsed

/**
 * `optionLabels` has the shape of `READ_OPTIONS`. `renderPreview(options)` does a dry run and resolves to the content
 * to display. `commit(options)` runs on confirmation, and `rollback(result)` runs if the user cancels during the
 * commit. Resolves to the result of `commit`, or to null.
 */
export async function promptReadOptions({
  file,
  optionLabels,
  initialOptions = {},
  initialError,
  renderPreview,
  commit,
  rollback,
  submitLabel,
  note,
  expanded,
}) {
  const manualOptions = { ...initialOptions };
  const prompts = []; // { names, selection, element }; each depends on the preceding selections
  const [promptContainer, resultContainer] = [h("div.stack.slot"), h("div.stack", { "aria-live": "polite" })];
  const submitButton = h("button.primary", submitLabel);
  const collectOptions = () => Object.assign({}, manualOptions, ...prompts.map(({ selection }) => selection));
  let [committedResult, latestRequestId] = [null, 0];

  function removePromptsFrom(startIndex) {
    for (const { element } of prompts.splice(startIndex)) element.remove();
  }

  function handleReadError(error) {
    const names = Object.keys(error.choices ?? {}).filter((name) => error.choices[name].length);
    // `detail` keeps parameter names in backticks, which distinguishes them from ordinary words.
    const message = applyTerminology(
      error.parameters ? replaceOptionNames(error.detail, optionLabels) : error.message,
      DEFAULT_TERMINOLOGY,
    );
    if (!names.length) {
      advancedOptions.open ||= error.parameters?.some((name) => Object.hasOwn(optionLabels, name));
      return renderError({ ...error, message });
    }
    if (names.every((name) => prompts.at(-1)?.names.includes(name))) return renderNotice("warn", h("p", message));
    const entry = { names, selection: {} };
    entry.element = createPrompt(message, names, error, optionLabels, (selection) => {
      entry.selection = selection;
      removePromptsFrom(prompts.indexOf(entry) + 1);
      updatePreview();
    });
    prompts.push(entry);
    promptContainer.append(entry.element);
    if (document.activeElement === advancedOptions.firstChild) entry.element.querySelector("input, select").focus();
    return null;
  }

  /** Displays the result or error of `handler`, unless a later request has superseded it. */
  async function runRequest(message, handler) {
    const requestId = ++latestRequestId;
    await loadContent(resultContainer, message, () =>
      handler(collectOptions()).catch((error) => requestId === latestRequestId && handleReadError(error)),
    );
    if (requestId === latestRequestId)
      (resultContainer.firstChild ?? promptContainer.lastChild)?.scrollIntoView({ block: "nearest" });
  }
  const updatePreview = () => runRequest("Reading…", renderPreview);

  async function handleSubmit(dialog) {
    if (submitButton.ariaBusy) return;
    submitButton.ariaBusy = "true";
    await runRequest("Reading…", async (options) => {
      const result = await commit(options);
      if (!dialog.open) return void rollback?.(result);
      committedResult = result;
      dialog.close();
    });
    submitButton.ariaBusy = null;
  }

  function createOptionField([name, [label, hint, values]]) {
    function onchange({ target }) {
      manualOptions[name] = target.files ? target.files[0] : target.value;
      if (LAYOUT_OPTIONS.includes(name)) removePromptsFrom(0);
      for (const { selection } of prompts) delete selection[name];
      updatePreview();
    }
    if (values) {
      const options = [["", "Detect"], ...values.map((value) => [value, value])];
      return renderField(label, renderSelect({ onchange }, options, manualOptions[name]), hint);
    }
    const attributes = FILE_OPTIONS.includes(name) ? { type: "file" } : { value: manualOptions[name] };
    return renderField(label, h("input", { onchange, ...attributes }), hint);
  }

  const advancedOptions = renderDisclosure(
    "Other ways to read it",
    h("div.fields.capped", Object.entries(optionLabels).map(createOptionField)),
  );
  advancedOptions.open = expanded;
  if (initialError) setChildren(resultContainer, handleReadError(initialError));
  else updatePreview();
  const title = initialError && !prompts.length ? `Can't read ${file.name}` : `How should ${file.name} be read?`;
  await openDialog(
    title,
    [note && h("p.hint", note), promptContainer, advancedOptions, resultContainer],
    submitButton,
    handleSubmit,
  );
  return committedResult;
}

/** Renders the service's suggested `readings` as radio cards, with one select per option as a fallback. */
function createPrompt(message, names, { choices, readings = [] }, optionLabels, onselect) {
  const name = generateId();
  const renderReading = ({ label, options, preview: hyperedges }) =>
    renderChoiceCard(
      { type: "radio", name, onchange: () => applyReading(options) },
      applyTerminology(label, DEFAULT_TERMINOLOGY),
      null,
      hyperedges.length > 0 && renderHyperedgePreview(hyperedges),
    );
  const cards = h("div.stack.slot", readings.map(renderReading));
  const createOptionSelect = (option) =>
    renderSelect({ onchange: applySelects }, [["", "Choose…"], ...choices[option].map((value) => [value, value])]);
  const selects = new Map(names.map((option) => [option, createOptionSelect(option)]));

  function applyReading(options) {
    for (const [option, control] of selects) control.value = options[option] ?? "";
    onselect({ ...options });
  }

  function applySelects() {
    for (const radio of cards.querySelectorAll("input")) radio.checked = false;
    onselect(Object.fromEntries([...selects].map(([option, control]) => [option, control.value])));
  }

  const fields = h(
    "div.fields",
    [...selects].map(([option, control]) => renderField(optionLabels[option]?.[0] ?? option, control)),
  );
  const cardsCoverAllChoices = names.length === 1 && choices[names[0]].length === readings.length;
  const renderGroup = (description, ...content) =>
    h("div.stack", { role: "group", "aria-labelledby": name }, h("p", { id: name }, description), content);
  if (!readings.length) return renderGroup(message, fields);
  if (cardsCoverAllChoices) return renderGroup(message, cards);
  return renderGroup(
    "It can be read in several ways. Which did you mean?",
    cards,
    renderDisclosure("None of these", h("p.hint", message), fields),
  );
}
