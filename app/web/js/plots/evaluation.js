// Evaluation plots. `models` is an array of `{ name, styleClass, evaluation }`.

import { renderCard } from "../components/layout.js";
import { applyTerminology, capitalise, formatCount, formatNumber } from "../format.js";
import { renderLinePlot } from "./charts.js";

const createBaselineSeries = (name = "counting degrees") => ({ name: capitalise(name), styleClass: "baseline" });
const DIAGONAL = [
  [0, 0],
  [1, 1],
];

export function renderEvaluationPlots(models, terminology) {
  const tasks = new Set(models.map(({ evaluation }) => applyTerminology(evaluation.question, terminology)));
  const task = tasks.size > 1 ? "These models were evaluated on different tasks." : [...tasks][0];
  return [renderRecoveryPlot(models, terminology), renderRocPlot(models, task), renderCalibrationPlot(models, task)];
}

/** Plots a network's `loss_history`. */
export function renderLossPlot({ training, validation, best_epoch: bestEpoch }) {
  const getPoints = (losses) => losses.map((loss, index) => [index + 1, loss]);
  const bestLoss = (validation ?? training)[bestEpoch - 1];
  const bestPoint = [bestEpoch, bestLoss, 0.1, `Loss ${bestLoss.toFixed(3)}`];
  const series = [
    { name: `Epoch ${bestEpoch}, which the model keeps`, styleClass: "fifth", dots: true, points: [bestPoint] },
    { name: "Training", styleClass: "first", points: getPoints(training) },
    validation && { name: "Validation", styleClass: "second", points: getPoints(validation) },
  ];
  return renderCard(
    "Loss by epoch",
    validation
      ? "The model keeps the epoch with the lowest loss on a validation split, which is separate from the test."
      : "This recipe has no validation split, so the model keeps the last epoch.",
    renderLinePlot({
      description: `Loss over ${formatCount(training.length, "epoch")}. The model keeps epoch ${bestEpoch}.`,
      xTitle: "Epoch",
      yTitle: "Loss",
      minSteps: [1, 1e-6],
      series: series.filter(Boolean),
    }),
  );
}

function renderRocPlot(models, task) {
  const aucLabels = models.map(({ name, evaluation }) => `${name}: ${evaluation.auc.value.toFixed(3)}`);
  return renderCard(
    "ROC curve",
    `${task} Nearer the top left is better.`,
    renderLinePlot({
      description: `ROC curve. The area under it is, for ${aucLabels.join("; ")}`,
      xTitle: "False positive rate",
      yTitle: "True positive rate",
      series: [
        ...models.map((model) => ({ ...model, points: model.evaluation.roc.model })),
        { ...createBaselineSeries(models[0].evaluation.baseline), points: models[0].evaluation.roc.baseline },
        { name: "Random", styleClass: "faint", points: DIAGONAL },
      ],
    }),
  );
}

function renderCalibrationPlot(models, task) {
  function getCalibrationPoints({ points }) {
    const total = points.reduce((sum, point) => sum + point.count, 0);
    return points.map(({ predicted, observed, count: binCount }) => [
      predicted,
      observed,
      binCount / total,
      `${formatNumber(binCount)} scored about ${predicted.toFixed(2)}. Fraction of positives: ${observed.toFixed(2)}`,
    ]);
  }
  return renderCard(
    "Calibration",
    `${task} Large dots should lie on the line.`,
    renderLinePlot({
      description: "Reliability: the fraction of positives at each score",
      xTitle: "Score",
      yTitle: "Fraction of positives",
      series: [
        ...models.map((model) => ({
          ...model,
          dots: true,
          points: getCalibrationPoints(model.evaluation.calibration),
        })),
        { name: "Perfect", styleClass: "faint", points: DIAGONAL },
      ],
    }),
  );
}

/** Returns null if no model has a pool. The baseline curves come from the first model that has one. */
function renderRecoveryPlot(models, terminology) {
  const modelsWithPool = models.filter(({ evaluation }) => evaluation.recovery);
  if (!modelsWithPool.length) return null;
  const getCurvePoints = ({ evaluation }, key) => [
    [0, 0],
    ...evaluation.recovery.curve.map((point) => [point.top, point[key]]),
  ];
  const { hidden: heldOutCount, candidates, top100 } = modelsWithPool[0].evaluation.recovery;
  return renderCard(
    `Recovery of held-out ${terminology.edges}`,
    `How soon does the list of ${formatNumber(candidates)} bring back ${formatNumber(heldOutCount)} held-out ${terminology.edges}?`,
    renderLinePlot({
      description: `Recovery: ${top100.found} of ${heldOutCount} held-out ones are in the top 100`,
      xTitle: "Length of the list",
      yTitle: "Recovered",
      minSteps: [1, 1],
      series: [
        ...modelsWithPool.map((model) => ({ ...model, points: getCurvePoints(model, "found") })),
        {
          ...createBaselineSeries(modelsWithPool[0].evaluation.recovery.baseline),
          points: getCurvePoints(modelsWithPool[0], "baseline"),
        },
        { name: "Random", styleClass: "faint", points: getCurvePoints(modelsWithPool[0], "chance") },
      ],
    }),
  );
}
