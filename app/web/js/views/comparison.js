// Comparison of a hypergraph's models.

import { deleteResource, getJson } from "../api.js";
import { confirmDeletion } from "../components/dialog.js";
import { renderBadge, renderCard, renderTable } from "../components/layout.js";
import { describeModel, getLegendLabel, getModelName } from "../components/model-picker.js";
import { isJobActive } from "../components/progress.js";
import { createActionButton } from "../components/status.js";
import { h, setChildren } from "../dom.js";
import { formatCount, formatDuration, formatNumber, formatPercent } from "../format.js";
import { renderEvaluationPlots } from "../plots/evaluation.js";
import { navigate, pushRoute } from "../router.js";

const SERIES_CLASSES = ["first", "second", "third", "fourth", "fifth"];
const formatDecimal = (value) => value.toFixed(3);
const getTrainingDuration = (model) =>
  model.status === "ready" && model.started_at ? new Date(model.finished_at) - new Date(model.started_at) : null;

/** A model's primary metric is the first one that it has a value for. `sign` is -1 if lower is better. */
const METRICS = [
  { title: "Top 100", getValue: (model) => model.evaluation?.recovery?.top100.found, formatValue: formatNumber },
  { title: "Top 25", getValue: (model) => model.evaluation?.recovery?.top25.found, formatValue: formatNumber },
  {
    title: "Precision@10",
    getValue: (model) => model.evaluation?.partners?.precision_at_10.value,
    formatValue: formatPercent,
  },
  { title: "AUC", getValue: (model) => model.evaluation?.auc.value, formatValue: formatDecimal },
  {
    title: "Average precision",
    getValue: (model) => model.evaluation?.average_precision?.value,
    formatValue: formatDecimal,
  },
  { title: "F1", getValue: (model) => model.evaluation?.classification.f1, formatValue: formatDecimal },
  { title: "Direction", getValue: (model) => model.evaluation?.direction?.accuracy.value, formatValue: formatPercent },
  {
    title: "Calibration error",
    getValue: (model) => model.evaluation?.calibration.error,
    formatValue: formatDecimal,
    sign: -1,
  },
  { title: "Time", getValue: getTrainingDuration, formatValue: formatDuration, sign: -1 },
];

const getSortKey = ({ getValue, sign = 1 }, model) =>
  getValue(model) == null ? -Number.MAX_VALUE : sign * getValue(model);
const sortByMetric = (metric, models) => models.toSorted((a, b) => getSortKey(metric, b) - getSortKey(metric, a));

/** Returns the evaluated models with the same task, pool and target as `model`, including `model`. */
const getComparableModels = ({ models }, model) =>
  models.filter(
    (other) =>
      other.evaluation &&
      other.evaluation.question === model.evaluation?.question &&
      other.pool === model.pool &&
      other.settings.target === model.settings.target,
  );

function rankComparableModels(context, model) {
  const primaryMetric = METRICS.find(({ getValue }) => getValue(model) != null);
  return model.evaluation ? sortByMetric(primaryMetric, getComparableModels(context, model)) : [];
}

export function renderComparison(context) {
  const { model: currentModel, models, query, buildLink, terminology } = context;
  if (models.length < 2 && models.every(isJobActive)) return null;
  const evaluatedModels = models.filter((model) => model.evaluation);
  const requestedModels = evaluatedModels.filter(({ id }) => query.getAll("compare").includes(id));
  // The current model is first, so that its colour matches the plots above. The others follow in rank order.
  const defaultModels = [...new Set([currentModel, ...rankComparableModels(context, currentModel)])]
    .filter((model) => model.evaluation)
    .slice(0, 3);
  const selectedModels = new Set(
    (requestedModels.length ? requestedModels : defaultModels).slice(0, SERIES_CLASSES.length),
  );
  const checkboxes = new Map(
    evaluatedModels.length > 1 ? evaluatedModels.map((model) => [model, createCheckbox(model)]) : [],
  );
  const [tableContainer, plotContainer] = [h("div"), h("div.grid.slot")];

  function createCheckbox(model) {
    function onchange({ target }) {
      selectedModels[target.checked ? "add" : "delete"](model);
      pushRoute(buildLink("evaluation", { compare: [...selectedModels].map(({ id }) => id) }));
      updatePlots();
    }
    return h("input", {
      type: "checkbox",
      checked: selectedModels.has(model),
      "aria-label": `Plot ${getModelName(model)}`,
      onchange,
    });
  }

  function updatePlots() {
    for (const input of checkboxes.values())
      input.disabled = !input.checked && selectedModels.size === SERIES_CLASSES.length;
    const series = [...selectedModels].map((model, index) => ({
      name: getLegendLabel(model),
      styleClass: SERIES_CLASSES[index],
      evaluation: model.evaluation,
    }));
    setChildren(plotContainer, series.length > 1 && renderEvaluationPlots(series, terminology));
  }

  function sortTable(metric) {
    setChildren(
      tableContainer,
      renderTable(buildColumns(context, checkboxes, metric, sortTable), metric ? sortByMetric(metric, models) : models),
    );
    tableContainer.querySelector("[aria-sort] button")?.focus();
  }

  updatePlots();
  sortTable(null);
  const description = checkboxes.size
    ? "Bold is the best among models with the same goal and pool. Choose a heading to sort, and tick models to plot them."
    : "Train another, with a different pool or method, to compare them here.";
  const splits = new Set(getComparableModels(context, currentModel).map(({ evaluation }) => evaluation.split_id));
  const splitWarning =
    splits.size > 1 &&
    h("p.hint", "These were not all tested on the same held-out data, so small differences may be noise.");
  const actions = h("div.actions", h("a.button", { href: buildLink("train") }, "Train another model"));
  return [renderCard("Compare models", description, tableContainer, splitWarning, actions), plotContainer];
}

function buildColumns(context, checkboxes, sortMetric, sortTable) {
  function renderNameCell(model) {
    const [best, second] = rankComparableModels(context, model);
    return [
      h("a.name", { href: context.buildLink("evaluation", { model: model.id }) }, getModelName(model)),
      " ",
      second && best === model && renderBadge("Best", "good"),
      model.status !== "ready" && renderBadge(model.status, model.status === "failed" ? "bad" : "plain"),
      h("div.hint", describeModel(context, model)),
    ];
  }
  function buildMetricColumn(metric) {
    function renderCell(model) {
      if (metric.getValue(model) == null) return "–";
      const peers = getComparableModels(context, model);
      const isBest = peers.length > 1 && peers.every((peer) => getSortKey(metric, peer) <= getSortKey(metric, model));
      return h(isBest ? "strong" : "span", metric.formatValue(metric.getValue(model)));
    }
    const title = h("button.sort", { type: "button", onclick: () => sortTable(metric) }, metric.title);
    return {
      title,
      renderCell,
      numeric: true,
      order: metric === sortMetric && (metric.sign ? "ascending" : "descending"),
    };
  }
  return [
    checkboxes.size && { title: "Plot", renderCell: (model) => checkboxes.get(model) },
    { title: "Model", renderCell: renderNameCell },
    ...METRICS.filter(({ getValue }) => context.models.some((model) => getValue(model) != null)).map(buildMetricColumn),
    {
      title: h("span.unseen", "Actions"),
      numeric: true,
      renderCell: (model) => createActionButton("button.quiet.danger", "Delete", () => deleteModel(context, model)),
    },
  ];
}

async function deleteModel(context, model) {
  const { total } = await getJson("fills", { model: model.id, limit: 0 });
  const fillWarning = total ? `The reports of its ${formatCount(total, "fill")} go with it. ` : "";
  if (!(await confirmDeletion(`Delete ${getModelName(model)}?`, `${fillWarning}Your data and its other models stay.`)))
    return;
  await deleteResource(`models/${model.id}`);
  navigate(context.buildLink("evaluation", model === context.model ? { model: null } : {}));
}
