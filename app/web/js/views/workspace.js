// Workspace of one hypergraph: the heading, the tabs and the view of the current step.

import { getJson } from "../api.js";
import { getFormatLabel } from "../components/import-report.js";
import { createModelPicker, getModelName } from "../components/model-picker.js";
import { createJobProgress, isJobActive } from "../components/progress.js";
import { createRenameButton } from "../components/rename-button.js";
import { renderEmptyState, renderNotice } from "../components/status.js";
import { h } from "../dom.js";
import { formatCount, getHypergraphName, getTerminology } from "../format.js";
import { buildRoute, reloadRoute } from "../router.js";
import { renderComparison } from "./comparison.js";
import { renderCompleteView } from "./complete.js";
import { renderDataView } from "./data.js";
import { renderEvaluationView } from "./evaluation.js";
import { renderFillView } from "./fill.js";
import { renderScoreView } from "./score.js";
import { renderSuggestionsView } from "./suggestions.js";
import { renderTrainView } from "./train.js";

const MAX_PAGE_SIZE = 1000; // the API's maximum `limit`
const STEPS = new Map([
  ["fill", { title: "Fill", renderView: renderFillView, needsReactions: true }],
  ["data", { title: "Data", renderView: renderDataView }],
  ["train", { title: "Train", renderView: renderTrainView }],
  [
    "evaluation",
    { title: "Evaluation", renderView: renderEvaluationView, needsModel: true, renderFooter: renderComparison },
  ],
  ["suggestions", { title: "Suggestions", renderView: renderSuggestionsView, needsModel: true }],
  ["score", { title: "Score", renderView: renderScoreView, needsModel: true, needsFullModel: true }],
  ["complete", { title: "Complete", renderView: renderCompleteView, needsModel: true, needsFullModel: true }],
]);

export async function renderWorkspace({ id, step, query, signal }) {
  const [hypergraph, { items: models }, { items: hypergraphs }, catalogue] = await Promise.all([
    getJson(`hypergraphs/${id}`),
    getJson("models", { hypergraph: id, limit: MAX_PAGE_SIZE }),
    getJson("hypergraphs", { limit: MAX_PAGE_SIZE }),
    getJson("catalogue"),
  ]);
  if (signal.aborted) return null;
  const steps = new Map([...STEPS].filter(([, { needsReactions }]) => hypergraph.directed || !needsReactions));
  if (!steps.has(step)) step = "data";
  const requestedModel = models.find((candidate) => candidate.id === query.get("model"));
  const model = requestedModel ?? findDefaultModel(hypergraph, models);
  const terminology = getTerminology(hypergraph);
  const buildLink = (targetStep, parameters) => buildRoute(id, targetStep, { model: model?.id, ...parameters });
  /** The context passed to every view. */
  const context = { hypergraph, hypergraphs, catalogue, models, model, terminology, step, query, signal, buildLink };

  const { title, needsModel, renderFooter } = STEPS.get(step);
  document.title = `${title} · ${getHypergraphName(hypergraph)} · hyperfill`;
  const sizeLabels = [
    formatCount(hypergraph.hyperedge_count, terminology.edge),
    formatCount(hypergraph.node_count, terminology.node),
  ];
  const renderTab = ([name, { title: tabTitle }]) =>
    h("a", { href: buildLink(name), "aria-current": name === step && "page" }, tabTitle);
  return [
    h(
      "header.heading",
      h(
        "div",
        h("h1", getHypergraphName(hypergraph)),
        h(
          "p.hint",
          [getFormatLabel(hypergraph.report), ...sizeLabels].join(" · "),
          " · ",
          createRenameButton("button.link", "Rename", `hypergraphs/${id}`, getHypergraphName(hypergraph)),
        ),
      ),
      needsModel && model && createModelPicker(context),
    ),
    h("nav.tabs", { "aria-label": "Steps" }, [...steps].map(renderTab)),
    h(
      "div.stack.loose",
      needsModel &&
        query.has("model") &&
        !requestedModel &&
        renderNotice("warn", h("p", "The model in this address no longer exists.")),
      await renderStep(context),
      renderFooter?.(context),
    ),
  ];
}

function renderStep(context) {
  const { renderView, needsModel, needsFullModel } = STEPS.get(context.step);
  if (needsModel && context.model?.status !== "ready") return renderModelStatus(context);
  return needsFullModel && !isFullModel(context.model) ? renderFullModelPrompt(context) : renderView(context);
}

/** The model that a fill trains only ranks its pool. */
const isFullModel = ({ status, settings }) => status === "ready" && !settings.suggest_only;

/** Prefers the pinned model, then the newest ready one that serves every view. */
function findDefaultModel({ default_model: pinnedId }, models) {
  return (
    models.find(({ id }) => id === pinnedId) ??
    models.find(isFullModel) ??
    models.find(({ status }) => status === "ready") ??
    models[0]
  );
}

function renderFullModelPrompt({ model, models, step, buildLink }) {
  const fullModel = models.find(isFullModel);
  return renderEmptyState(
    "This needs a full model",
    `${getModelName(model)} was trained only for suggestions and fills.`,
    fullModel
      ? h("a.button.primary", { href: buildLink(step, { model: fullModel.id }) }, `Use ${getModelName(fullModel)}`)
      : h("a.button.primary", { href: buildLink("train") }, "Train a full model"),
  );
}

function renderModelStatus({ model, buildLink, signal }) {
  const renderTrainLink = (label) => h("a.button.primary", { href: buildLink("train") }, label);
  if (!model)
    return renderEmptyState(
      "No model yet",
      "A model has to learn from this data first.",
      renderTrainLink("Train a model"),
    );
  if (isJobActive(model)) {
    const progress = createJobProgress("models", model, { title: "Training", cancelLabel: "Cancel training", signal });
    progress.ended.then(reloadRoute);
    return progress.element;
  }
  return model.status === "failed"
    ? renderEmptyState("Training failed", model.error, renderTrainLink("Train again"))
    : renderEmptyState("Training was cancelled", "Your data is as it was.", renderTrainLink("Train again"));
}
