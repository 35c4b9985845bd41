// Training form, prefilled with the settings of the current model.

import { getJson, postJson } from "../api.js";
import {
  createForm,
  renderCheckbox,
  renderChoiceCard,
  renderField,
  renderOptionalFields,
  renderSelect,
} from "../components/forms.js";
import { renderCard } from "../components/layout.js";
import { generateModelName, getModelName } from "../components/model-picker.js";
import { SETTING_LABELS } from "../components/option-labels.js";
import { createSourcePicker, parseSources } from "../components/sources.js";
import { renderEmptyState } from "../components/status.js";
import { h, setChildren } from "../dom.js";
import { addArticle, applyTerminology, getHypergraphName } from "../format.js";
import { navigate } from "../router.js";
import { formatTimeInput, formatTimeSpanInput, hasDates } from "../times.js";

const RECIPES = [
  ["tuned", "Tuned"],
  ["paper", "As published"],
];
const POOLINGS = [
  ["", "The method's own"],
  ["mean", "Mean"],
  ["maxmin", "Maxmin"],
];
const NUMERIC_FIELDS = [
  ["seed", { min: 0 }],
  ["epochs", { min: 1 }],
  ["hidden_size", { min: 1 }],
  ["heads", { min: 1 }],
  ["learning_rate", { min: 0, step: "any" }],
  ["dropout", { min: 0, step: "any" }],
];
const METHOD_FIELDS = ["recipe", "pooling", "epochs", "hidden_size", "heads", "learning_rate", "dropout"];
const EVALUATION_FIELDS = ["split_seed", "test_share", "cut_off", "test", "test_fakes"];
const ADVANCED_FIELDS = ["method", "seed", ...METHOD_FIELDS, ...EVALUATION_FIELDS];
const DEFAULT_SETTINGS = { method: "auto", recipe: "tuned", seed: 0, evaluate: true };

/** Returns the settings that were requested for `model`. A fill chooses its model's settings, so those are omitted. */
const getRequestedSettings = (model) =>
  !model || model.settings.suggest_only
    ? DEFAULT_SETTINGS
    : { ...model.requested_settings, test: model.test, test_fakes: model.test_fakes };

export async function renderTrainView(context) {
  const { hypergraph, models, model: previousModel, buildLink } = context;
  if (hypergraph.untrainable) {
    return renderEmptyState(
      "No model can learn from this",
      applyTerminology(hypergraph.untrainable, context.terminology),
      h("a.button", { href: "#/" }, "Add other data"),
    );
  }
  const methods = (await getJson("methods")).methods.filter((method) => hypergraph.directed || !method.needs_direction);
  const settings = getRequestedSettings(previousModel);
  const hasCustomSettings = ["evaluate", ...ADVANCED_FIELDS].some(
    (name) => (settings[name] ?? null) !== (DEFAULT_SETTINGS[name] ?? null),
  );
  const sourcePicker = createSourcePicker(
    context,
    "Which pool?",
    previousModel?.pool_report || previousModel?.references.length ? previousModel : null,
  );
  const horizon = settings.horizon && formatTimeSpanInput(settings.horizon, hypergraph);
  const methodDescription = h("span");
  const advancedFields = h("div.stack");

  function setAdvancedFields(values) {
    const methodOptions = methods.map(({ name, title }) => [name, title]);
    const methodField = renderField(
      SETTING_LABELS.method,
      renderSelect({ name: "method" }, methodOptions, values.method),
      methodDescription,
    );
    setChildren(
      advancedFields,
      h("div.fields", methodField, renderTrainingFields(values)),
      renderEvaluationFields(context, values),
    );
  }

  function resetAdvancedFields() {
    setAdvancedFields(DEFAULT_SETTINGS);
    updateFieldVisibility();
    prefillNote.remove();
    element.elements.method.focus();
  }

  const prefillNote =
    hasCustomSettings &&
    h(
      "p.hint",
      `These are the settings of ${getModelName(previousModel)}. `,
      h("button.link", { type: "button", onclick: resetAdvancedFields }, "Reset to the defaults"),
    );

  async function startTraining(formData) {
    const model = await postJson(`hypergraphs/${hypergraph.id}/models`, {
      ...buildTrainingRequest(formData),
      name: generateModelName(models),
    });
    if (element.isConnected) navigate(buildLink("evaluation", { model: model.id }));
  }

  const element = createForm(
    "Start training",
    startTraining,
    renderCard(
      "What do you want to find?",
      null,
      renderGoalChoices(context),
      h(
        "div.fields.wide",
        renderField(
          SETTING_LABELS.horizon,
          h("input", { name: "horizon", value: horizon, placeholder: "A quarter of the time span" }),
          hypergraph.statistics.time_unit
            ? "How far ahead, such as 90 days or 2 years"
            : "How far ahead, as a number on the scale of your times",
        ),
      ),
    ),
    sourcePicker,
    renderOptionalFields("Advanced settings", hasCustomSettings, prefillNote, advancedFields),
  );

  /** Shows only the fields that apply to the selected goal and method. Hidden fields are not submitted. */
  function updateFieldVisibility() {
    const { goal, evaluate, method: methodSelect } = element.elements;
    const selectedMethod = methods.find(({ name }) => name === methodSelect.value);
    const target = getTarget(goal.value);
    function setFieldEnabled(name, isEnabled) {
      element.elements[name].disabled = element.elements[name].closest(".field").hidden = !isEnabled;
    }
    sourcePicker.hidden = goal.value !== "pool";
    methodDescription.textContent = selectedMethod.description;
    for (const name of METHOD_FIELDS) {
      setFieldEnabled(
        name,
        selectedMethod.settings.includes(name) && (selectedMethod.name !== "auto" || target === "hyperedges"),
      );
    }
    for (const name of EVALUATION_FIELDS) setFieldEnabled(name, evaluate.checked);
    setFieldEnabled("test_share", evaluate.checked && target !== "future");
    setFieldEnabled("cut_off", evaluate.checked && hypergraph.statistics.timed !== false);
    setFieldEnabled("horizon", target === "future");
    const goalTitle = element.querySelector("[name=goal]:checked + span strong").textContent;
    methodSelect.setCustomValidity(
      selectedMethod.targets.includes(target)
        ? ""
        : `${selectedMethod.title} does not support “${goalTitle}”. Choose another method or goal.`,
    );
  }

  element.addEventListener("change", updateFieldVisibility);
  setAdvancedFields(settings);
  updateFieldVisibility();
  return element;
}

const getTarget = (goal) => (["pool", "free"].includes(goal) ? "hyperedges" : goal);

function buildTrainingRequest(formData) {
  const goal = formData.get("goal");
  const names = ["horizon", ...ADVANCED_FIELDS];
  return {
    target: getTarget(goal),
    evaluate: formData.has("evaluate"),
    ...(goal === "pool" && parseSources(formData)),
    ...Object.fromEntries(names.filter((name) => formData.get(name)).map((name) => [name, formData.get(name)])),
  };
}

function renderGoalChoices({ hypergraph, model, terminology: { node, nodes, edge, edges } }) {
  const hadPool = model ? model.pool_report || model.references.length : hypergraph.metabolic;
  const initialGoal =
    model && model.settings.target !== "hyperedges" ? model.settings.target : hadPool ? "pool" : "free";
  const choices = [
    [
      "pool",
      `Missing ${edges}, from a pool`,
      `Rank the ${edges} of other files by how well they fill the gaps in this one.`,
    ],
    ["free", `Missing ${edges}, with no pool`, `Let the model propose new ${edges}, and score any that you think of.`],
    [
      "pairs",
      "New pairs",
      `For any one ${node}, list those that it is likely to share ${addArticle(edge)} with for the first time.`,
    ],
    hypergraph.statistics.timed !== false && [
      "future",
      "A forecast",
      `Which ${nodes} will share ${addArticle(edge)} in the coming period, anew or again? It learns from the dates.`,
    ],
  ];
  const renderRadio = ([value, title, text]) =>
    renderChoiceCard({ type: "radio", name: "goal", value, checked: value === initialGoal }, title, text);
  return h("div.choices", { role: "radiogroup", "aria-label": "Goal" }, choices.filter(Boolean).map(renderRadio));
}

const renderNumberField = (settings, [name, limits, hint]) =>
  renderField(
    SETTING_LABELS[name],
    h("input", { type: "number", name, value: settings[name], placeholder: "Automatic", ...limits }),
    hint,
  );

const renderTrainingFields = (settings) => [
  renderField(SETTING_LABELS.recipe, renderSelect({ name: "recipe" }, RECIPES, settings.recipe)),
  renderField(SETTING_LABELS.pooling, renderSelect({ name: "pooling" }, POOLINGS, settings.pooling)),
  NUMERIC_FIELDS.map((definition) => renderNumberField(settings, definition)),
];

function renderEvaluationFields({ hypergraph, hypergraphs, terminology }, settings) {
  const hypergraphOptions = hypergraphs
    .filter(({ id }) => id !== hypergraph.id)
    .map((other) => [other.id, getHypergraphName(other)]);
  const renderHypergraphSelect = (name) =>
    renderSelect({ name }, [["", "Automatic"], ...hypergraphOptions], settings[name]);
  const cutOff = settings.cut_off == null ? null : formatTimeInput(settings.cut_off, hypergraph);
  return [
    renderCheckbox({ name: "evaluate", checked: settings.evaluate }, "Evaluate on held-out data first"),
    h(
      "div.fields",
      renderNumberField(settings, ["split_seed", { min: 0 }, "Give models the same one to compare them"]),
      renderNumberField(settings, ["test_share", { min: 0, max: 0.9, step: "any" }]),
      renderField(
        SETTING_LABELS.cut_off,
        h("input", { name: "cut_off", value: cutOff }),
        hasDates(hypergraph) ? "A date such as 2021-03-01, instead of a fraction" : "A time, instead of a fraction",
      ),
      renderField(`Or test on these ${terminology.edges}`, renderHypergraphSelect("test")),
      renderField("Against these negatives", renderHypergraphSelect("test_fakes")),
    ),
  ];
}
