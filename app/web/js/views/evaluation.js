// Evaluation view: the held-out metrics, plots and reports of one model.

import { downloadFile, getJson, patchJson } from "../api.js";
import { renderIdList } from "../components/evidence.js";
import { renderDisclosure } from "../components/forms.js";
import { renderCard, renderDefinitionList, renderMetricTiles, renderTable } from "../components/layout.js";
import { getLegendLabel, getModelName, isForecastModel } from "../components/model-picker.js";
import { SETTING_LABELS } from "../components/option-labels.js";
import { createRenameButton } from "../components/rename-button.js";
import { createActionButton } from "../components/status.js";
import { h } from "../dom.js";
import { applyTerminology, formatCount, formatNumber, formatPercent, getScoreCaveat } from "../format.js";
import { renderEvaluationPlots, renderLossPlot } from "../plots/evaluation.js";
import { navigate } from "../router.js";
import { formatTime, formatTimeSpan } from "../times.js";

const NEGATIVE_SAMPLER_LABELS = {
  half: "negatives with half replaced",
  popular: "negatives with half replaced by hubs",
  swap: "negatives with one replaced",
  isomer: "balanced negatives with an isomer",
  analogue: "balanced negatives by analogy",
  given: "your own negatives",
};
const SPLIT_LABELS = { latest: "the latest", random: "at random", given: "your own" };

export async function renderEvaluationView(context) {
  const { model, terminology } = context;
  // The list of models omits `loss_history`.
  const [{ loss_history: lossHistory }, { methods }] = await Promise.all([
    getJson(`models/${model.id}`),
    getJson("methods"),
  ]);
  const series = [{ name: getLegendLabel(model), styleClass: "first", evaluation: model.evaluation }];
  return [
    renderSummary(context),
    model.evaluation && renderMetrics(model.evaluation, terminology),
    model.evaluation?.forecast && renderForecast(context),
    h(
      "div.grid.slot",
      model.evaluation && renderEvaluationPlots(series, terminology),
      lossHistory && renderLossPlot(lossHistory),
    ),
    h(
      "div.grid.slot",
      model.pool_report && renderPoolReport(context),
      model.reference_report && renderReferenceReport(context),
      model.evaluation && renderDetails(context),
      renderSettings(context, methods),
    ),
    renderActions(context),
  ];
}

function renderSummary({ hypergraph, model, terminology, buildLink }) {
  const [step, label] =
    model.settings.target === "hyperedges"
      ? ["suggestions", "Next: review suggestions"]
      : ["complete", "Next: see who is next"];
  const [severity, title] = !model.evaluation
    ? ["plain", "Ready, but not evaluated"]
    : model.evaluation.better_than_counting
      ? ["good", "Better than the baseline"]
      : ["warn", "No better than the baseline"];
  const summary =
    model.evaluation?.summary ?? "No data was held out to test it, so there is no telling how far to trust it.";
  return h(
    `section.notice.verdict.${severity}`,
    h("div", h("h2", title), h("p", applyTerminology(summary, terminology)), h("p.hint", getScoreCaveat(hypergraph))),
    h("a.button.primary", { href: buildLink(step) }, label),
  );
}

function renderMetrics(
  { question: task, baseline, auc, average_precision, recovery, partners, direction },
  terminology,
) {
  const buildRecoveryTile = ({ top, found: recoveredCount, baseline: baselineCount, chance: randomCount }) => [
    `Held-out ${terminology.edges} in the top ${top}`,
    formatNumber(recoveredCount),
    `${recovery.baseline ?? "baseline"} ${formatNumber(baselineCount)}, random ${formatNumber(randomCount)}`,
  ];
  const buildPercentTile = (label, { value, baseline: baselineValue }, baselineName) => [
    label,
    formatPercent(value),
    baselineValue !== null && `${baselineName} ${formatPercent(baselineValue)}`,
  ];
  return renderMetricTiles([
    recovery && buildRecoveryTile(recovery.top25),
    recovery && buildRecoveryTile(recovery.top100),
    partners && buildPercentTile("Precision of the top 10 partners", partners.precision_at_10, "the most popular"),
    direction && buildPercentTile("Direction accuracy", direction.accuracy, "baseline"),
    [
      "AUC",
      auc.value.toFixed(3),
      [
        applyTerminology(task, terminology),
        auc.baseline !== null && h("div", `${baseline} ${auc.baseline.toFixed(3)}`),
      ],
    ],
    average_precision && [
      "Average precision",
      average_precision.value.toFixed(3),
      average_precision.baseline !== null && `${baseline} ${average_precision.baseline.toFixed(3)}`,
    ],
  ]);
}

function renderForecast({ hypergraph, model, terminology }) {
  const { cut_off, horizon, questions: tasks } = model.evaluation.forecast;
  const buildNumericColumn = (title, renderCell, secondary) => ({ title, renderCell, secondary, numeric: true });
  const columns = [
    {
      title: "Task",
      renderCell: ({ question: task, rule: baselineName }) => [
        applyTerminology(task, terminology),
        h("div.hint", `Best baseline: ${baselineName}`),
      ],
    },
    buildNumericColumn("Candidates", (row) => formatNumber(row.candidates), true),
    buildNumericColumn("Expected", (row) => formatNumber(Math.round(row.promised)), true),
    buildNumericColumn("Observed", (row) => formatNumber(row.happened), true),
    buildNumericColumn("Lift", (row) => `${formatNumber(row.lift)}×`),
    buildNumericColumn("Baseline lift", (row) => `${formatNumber(row.rule_lift)}×`),
  ];
  const [start, end] = [cut_off, cut_off + horizon].map((time) => formatTime(time, hypergraph));
  const description = `It was trained on the data up to ${start}, and tested on the next ${formatTimeSpan(horizon, hypergraph)}, up to ${end}. Lift is the average precision relative to random guessing.`;
  return renderCard("Backtest of the forecast", description, renderTable(columns, Object.values(tasks)));
}

/** Lists the settings that training used, without those that only other methods have. */
function renderSettings({ hypergraph, model: { settings } }, methods) {
  const method = methods.find(({ name }) => name === settings.method);
  const isApplicable = (name) =>
    method.settings.includes(name) || !methods.some((other) => other.settings.includes(name));
  const formatters = { method: () => method.title, horizon: formatTimeSpan, cut_off: formatTime };
  const rows = Object.entries(SETTING_LABELS)
    .filter(([name]) => settings[name] != null && isApplicable(name))
    .map(([name, label]) => [label, (formatters[name] ?? String)(settings[name], hypergraph)]);
  return renderCard("Settings used", "Including the defaults.", renderDefinitionList(rows));
}

function renderActions({ hypergraph, model, terminology, buildLink }) {
  // The split was first stored together with average precision. A forecast has none.
  const hasSplit = model.evaluation?.average_precision && !isForecastModel(model);
  const isPinned = hypergraph.default_model === model.id;
  async function togglePin() {
    await patchJson(`hypergraphs/${hypergraph.id}`, { default_model: isPinned ? null : model.id });
    navigate(buildLink("evaluation"));
  }
  const createDownloadButton = (label, subresource, query) =>
    createActionButton("button", label, () => downloadFile(`models/${model.id}/${subresource}`, query));
  return h(
    "div.actions",
    h("a.button", { href: buildLink("train") }, "Train again"),
    createRenameButton("button", "Rename this model", `models/${model.id}`, getModelName(model)),
    createActionButton("button", isPinned ? "Unpin this model" : "Pin as the default model", togglePin),
    createDownloadButton("Download this model", "file"),
    hasSplit && createDownloadButton("Download the test split", "split", { format: "csv" }),
    model.settings.method !== "auto" &&
      createDownloadButton(`Download ${terminology.node} embeddings`, "embeddings", { format: "csv" }),
  );
}

function renderPoolReport({ model: { pool_report: pool }, terminology }) {
  const ambiguous = Object.entries(pool.ambiguous ?? {});
  return renderCard(
    "The pool",
    pool.summary && applyTerminology(pool.summary, terminology),
    renderDefinitionList([
      ["Entries", formatNumber(pool.entries)],
      ["Already in your data", formatNumber(pool.already_stored)],
      ["Unusable or repeated", formatNumber(pool.unusable)],
      ["Candidates", formatNumber(pool.candidates)],
      pool.unbalanced && ["Of those, unbalanced and never suggested", formatNumber(pool.unbalanced)],
      [`Of those, with a new ${terminology.node}`, formatNumber(pool.with_new_nodes)],
      [
        `Your ${terminology.nodes} in the pool`,
        `${formatNumber(pool.shared_nodes)} of ${formatNumber(pool.hypergraph_nodes)}`,
      ],
      pool.by_cross_reference && ["Matched by cross-reference", formatNumber(pool.by_cross_reference)],
    ]),
    ambiguous.length > 0 &&
      renderDisclosure(
        `${formatCount(ambiguous.length, terminology.node)} could match several`,
        h(
          "ul",
          ambiguous.map(([nodeId, poolNodeIds]) => h("li", h("code", nodeId), " may be ", renderIdList(poolNodeIds))),
        ),
      ),
  );
}

function renderReferenceReport({ model: { reference_report: report }, terminology }) {
  const columns = [
    {
      title: "Most like yours",
      renderCell: ({ name, near_copy }) => [name, near_copy && h("span.hint", " (a near copy)")],
    },
    {
      title: `Shared ${terminology.edges}`,
      numeric: true,
      renderCell: ({ shared, hyperedges }) => `${formatNumber(shared)} of ${formatNumber(hyperedges)}`,
    },
  ];
  return renderCard(
    "The references",
    applyTerminology(report.summary, terminology),
    renderTable(columns, report.closest.slice(0, 5)),
  );
}

function renderDetails({ model: { evaluation }, terminology }) {
  const buildMetricRow = (label, metric) =>
    metric && [
      label,
      [metric.value.toFixed(3), h("span.hint", ` (${metric.interval.map((bound) => bound.toFixed(3)).join("–")})`)],
    ];
  const aucBySampler = Object.entries(evaluation.auc_by_fake);
  const randomSplitRecovery = evaluation.recovery?.at_random;
  return renderCard(
    "In detail",
    `${applyTerminology(evaluation.question, terminology)} With 95% confidence intervals.`,
    renderDefinitionList([
      [`Held out, ${SPLIT_LABELS[evaluation.split]}`, formatNumber(evaluation.held_out)],
      buildMetricRow("AUC", evaluation.auc),
      ...(aucBySampler.length > 1 ? aucBySampler : []).map(([kind, auc]) =>
        buildMetricRow(`AUC against ${NEGATIVE_SAMPLER_LABELS[kind] ?? kind}`, auc),
      ),
      buildMetricRow("Average precision", evaluation.average_precision),
      buildMetricRow("Recall@k (at most 0.5)", evaluation.recall_at_k),
      ["F1", evaluation.classification.f1.toFixed(3)],
      ["Calibration error (0 is perfect)", evaluation.calibration.error.toFixed(3)],
      buildMetricRow("Both sides right, from an undirected set", evaluation.direction?.sides_accuracy),
      buildMetricRow("AUC of reversibility", evaluation.direction?.reversibility_auc),
      randomSplitRecovery && ["In the top 100, if held out at random", formatNumber(randomSplitRecovery.top100.found)],
      ...Object.entries(evaluation.baselines ?? {}).map(([name, auc]) => [`Baseline AUC: ${name}`, auc.toFixed(3)]),
    ]),
  );
}
