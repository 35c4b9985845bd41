// Selection of the growth conditions for gap filling.

import { buildFormData, postJson } from "../api.js";
import { h } from "../dom.js";
import { capitalise, formatCount } from "../format.js";
import { renderChoiceCard } from "./forms.js";
import { renderCard, renderChips } from "./layout.js";
import { promptReadOptions } from "./read-dialog.js";
import { CONDITION_OPTIONS } from "./option-labels.js";
import { renderNotice } from "./status.js";
import { createDropzone } from "./upload.js";

const MAX_PREVIEW_CONDITIONS = 5;
const MAX_PREVIEW_COMPOUNDS = 24;

/** Returns a form card as `element`, and `getConditions()`. `previousConditions` are preselected. */
export function createMediaPicker({ hypergraph, catalogue }, previousConditions = []) {
  const conditionsByCheckbox = new Map();
  function createOption(title, hint, conditions, checked = false) {
    const element = renderChoiceCard({ type: "checkbox", checked }, title, hint);
    conditionsByCheckbox.set(element.querySelector("input"), conditions);
    return element;
  }

  const cards = h(
    "div.choices.small",
    { role: "group", "aria-label": "Media" },
    previousConditions.length > 0 &&
      createOption("As before", summariseConditions(previousConditions), previousConditions, true),
    catalogue.media.map(({ name, description }) =>
      createOption(name, capitalise(description), [{ name, medium: name }]),
    ),
    createOption("Its own medium", "The uptakes that its file allows", [{ name: "its own medium" }]),
    createOption("Everything", "All that it can take up", [{ name: "a complete medium", medium: "complete" }]),
  );

  async function readFile(file) {
    const parseConditions = async (options) =>
      (await postJson("fills/conditions", buildFormData({ ...options, hypergraph: hypergraph.id, file }))).conditions;
    const renderPreview = async (options) => renderConditionPreview(await parseConditions(options));
    const conditions = await promptReadOptions({
      file,
      optionLabels: CONDITION_OPTIONS,
      submitLabel: "Use",
      renderPreview,
      commit: parseConditions,
    });
    const namedConditions = conditions?.map((condition) => ({ ...condition, name: condition.name ?? file.name }));
    return namedConditions && createOption(file.name, summariseConditions(namedConditions), namedConditions, true);
  }

  function appendOptions(elements) {
    cards.append(...elements);
    cards.dispatchEvent(new Event("change", { bubbles: true }));
    elements[0].focus();
  }

  const dropzone = createDropzone(
    {
      title: "Or drop your own media, or a table of growth results",
      hint: "As CarveMe, gapseq and ModelSEED write them, or a list of compounds",
      readFile,
    },
    appendOptions,
  );
  return {
    element: renderCard("On what must it grow?", "Tick one medium or several.", cards, dropzone),
    getConditions: () =>
      [...conditionsByCheckbox].flatMap(([checkbox, conditions]) => (checkbox.checked ? conditions : [])),
  };
}

function summariseConditions(conditions) {
  const noGrowthCount = conditions.filter(({ grows }) => !grows).length;
  const summary =
    conditions.length <= 3 && !noGrowthCount
      ? conditions.map(({ name }) => name ?? "unnamed").join(", ")
      : `${formatCount(conditions.length, "condition")}, ${noGrowthCount} without growth`;
  const secretions = conditions
    .filter(({ secretes }) => secretes.length)
    .map(({ name, secretes }) => `On ${name ?? "unnamed"}, it must secrete ${secretes.join(", ")}`);
  return [summary, ...secretions].join(". ");
}

function renderConditionPreview(conditions) {
  function renderCondition({ name, medium, grows }) {
    const compounds = Object.keys(medium);
    const overflowText =
      compounds.length > MAX_PREVIEW_COMPOUNDS && ` and ${compounds.length - MAX_PREVIEW_COMPOUNDS} more`;
    return h(
      "span.entry",
      name && h("strong", name),
      h("span.hint", grows ? "must grow on" : "must not grow on"),
      renderChips(compounds.slice(0, MAX_PREVIEW_COMPOUNDS)),
      overflowText,
    );
  }
  return [
    renderNotice("good", h("p", `Read this way, it has ${formatCount(conditions.length, "condition")}.`)),
    h("div.preview", conditions.slice(0, MAX_PREVIEW_CONDITIONS).map(renderCondition)),
  ];
}
