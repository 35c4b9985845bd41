// Model names and descriptions, and the model selector.

import { h } from "../dom.js";
import { formatCount, getHypergraphName } from "../format.js";
import { buildRoute, getCurrentRoute, navigate } from "../router.js";
import { formatTime, formatTimeSpan } from "../times.js";
import { renderSelect } from "./forms.js";

export const isPairModel = (model) => model.settings.target === "pairs";
export const isForecastModel = (model) => model.settings.target === "future";

export const getModelName = (model) => model.name ?? `Model ${model.id.slice(0, 4)}`;

function describeMethod({ settings: { method, recipe } }) {
  if (method === "auto") return method;
  return method.toUpperCase() + (recipe === "paper" ? ", paper's recipe" : "");
}

/** Returns the name and method of `model`, for plot legends. */
export const getLegendLabel = (model) => `${getModelName(model)} (${describeMethod(model)})`;

/** The number is stored in the name, so deleting a model does not renumber the others. */
export function generateModelName(models) {
  const numbers = models.map(({ name }) => Number(name?.match(/^Model (\d+)$/)?.[1] ?? 0));
  return `Model ${Math.max(models.length, ...numbers) + 1}`;
}

/** Describes the method and all explicitly set settings. */
export function describeModel({ hypergraph, hypergraphs, catalogue }, model) {
  const { requested_settings: settings, references } = model;
  const findHypergraph = (id) => hypergraphs.find((stored) => stored.id === id);
  const getSourceName = (id) =>
    id === catalogue.id ? "BiGG" : findHypergraph(id) ? getHypergraphName(findHypergraph(id)) : "since deleted";
  const numericSettings = Object.entries(settings).filter(
    ([name, value]) =>
      typeof value === "number" && !["cut_off", "horizon"].includes(name) && !(name === "seed" && value === 0),
  );
  const descriptions = [
    describeMethod(model),
    settings.pooling,
    isPairModel(model) && "pairs",
    isForecastModel(model) && "forecast",
    settings.horizon && `horizon ${formatTimeSpan(settings.horizon, hypergraph)}`,
    model.pool ? `pool ${getSourceName(model.pool)}` : model.pool_report && !references.length && "with a pool",
    references.length > 2
      ? formatCount(references.length, "reference")
      : references.length && `references ${references.map(getSourceName).join(" and ")}`,
    ...numericSettings.map(([name, value]) => `${name.replaceAll("_", " ")} ${value}`),
    settings.cut_off != null && `tested after ${formatTime(settings.cut_off, hypergraph)}`,
    model.test && `tested on ${getSourceName(model.test)}`,
    settings.suggest_only && "for suggestions only",
    !settings.evaluate && "not evaluated",
    model.id === hypergraph.default_model && "pinned as the default",
  ];
  return descriptions.filter(Boolean).join(", ");
}

export function createModelPicker(context) {
  const formatLabel = (model) =>
    `${getModelName(model)}: ${describeModel(context, model)}${model.status === "ready" ? "" : ` (${model.status})`}`;
  if (context.models.length === 1) return h("p.hint.model", formatLabel(context.model));
  function onchange({ target }) {
    const { query } = getCurrentRoute(); // preserve the query when switching models
    const preservedQuery = { q: query.get("q"), node: query.getAll("node"), type: query.get("type") };
    navigate(buildRoute(context.hypergraph.id, context.step, { model: target.value, ...preservedQuery }));
  }
  const options = context.models.map((model) => [model.id, formatLabel(model)]);
  return renderSelect({ class: "model", "aria-label": "Model", onchange }, options, context.model.id);
}
