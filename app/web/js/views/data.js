// A hypergraph's import report, statistics and distributions.

import { deleteResource, downloadFile } from "../api.js";
import { confirmAction, confirmDeletion } from "../components/dialog.js";
import { createExportControls } from "../components/export.js";
import { renderImportReport } from "../components/import-report.js";
import { renderCard, renderMetricTiles } from "../components/layout.js";
import { createActionButton, renderNotice } from "../components/status.js";
import { createDropzone, importWithDialog, uploads } from "../components/upload.js";
import { h } from "../dom.js";
import { addArticle, applyTerminology, capitalise, formatCount, formatNumber, getHypergraphName } from "../format.js";
import { renderHistogram } from "../plots/charts.js";
import { buildRoute, navigate } from "../router.js";

export function renderDataView(context) {
  const { hypergraph, terminology } = context;
  const downloadAs = (format) => downloadFile(`hypergraphs/${hypergraph.id}/export`, { format });
  const reimportButton =
    uploads.has(hypergraph.id) &&
    createActionButton("button", "Read the file differently", () => reimportFile(context));
  return [
    renderNextStep(context),
    renderStatistics(hypergraph.statistics, terminology),
    hypergraph.hyperedge_count > 0 && renderDistributions(hypergraph.statistics, terminology),
    renderCard(
      "Import report",
      "Check that this is what you meant.",
      renderImportReport(hypergraph.report, terminology),
      reimportButton && h("div.actions", reimportButton),
    ),
    !hypergraph.directed && createAppendDropzone(context),
    h(
      "div.actions.apart.top",
      createExportControls(hypergraph, { selector: "button", label: "Download", downloadAs }),
      createActionButton("button.quiet.danger", "Delete this data", () => confirmAndDelete(context)),
    ),
  ];
}

function renderNextStep({ hypergraph, hypergraphs, models, terminology, buildLink }) {
  if (hypergraph.untrainable)
    return renderNotice(
      "warn",
      h("p", "It is stored, but no model can learn from it. ", applyTerminology(hypergraph.untrainable, terminology)),
    );
  const parent = hypergraphs.find(({ id }) => id === hypergraph.parent);
  const origin = parent && [
    "This is ",
    h("a", { href: buildRoute(parent.id, "data") }, getHypergraphName(parent)),
    ` with ${formatCount(hypergraph.hyperedge_count - parent.hyperedge_count, terminology.edge)} added. `,
  ];
  let [text, step, label] = [
    `${formatCount(hypergraph.report.example_count, terminology.edge)} are ready to learn from.`,
    "train",
    "Next: train a model",
  ];
  if (hypergraph.statistics.objective?.length)
    [text, step, label] = [
      "It has an objective, so its growth can be simulated.",
      "fill",
      "Choose a medium and fill it",
    ];
  else if (models.length)
    [text, step, label] = [
      `It has ${formatCount(models.length, "trained model")}.`,
      "evaluation",
      "See the evaluation",
    ];
  return renderNotice("good", h("p", origin, text), h("a.button.primary", { href: buildLink(step) }, label));
}

function renderStatistics(statistics, { nodes, edges }) {
  const approximationPrefix = statistics.estimated ? "≈ " : "";
  const density = `${Number((100 * statistics.density).toPrecision(2))}% of all pairs`;
  return renderMetricTiles([
    [
      capitalise(edges),
      formatNumber(statistics.hyperedges),
      `${formatNumber(statistics.distinct_hyperedges)} distinct sets`,
    ],
    [capitalise(nodes), formatNumber(statistics.nodes)],
    ["Linked pairs", approximationPrefix + formatNumber(statistics.links), density],
    [
      "Mean size",
      formatNumber(statistics.mean_size),
      `overlaps ${approximationPrefix}${formatNumber(statistics.mean_hyperedge_neighbours)} others`,
    ],
    [
      "Mean degree",
      formatNumber(statistics.mean_degree),
      `linked to ${approximationPrefix}${formatNumber(statistics.mean_neighbours)} ${nodes}`,
    ],
  ]);
}

function renderDistributions({ sizes, degrees }, { node, nodes, edge, edges }) {
  const describeBins = (text, bins) =>
    text + (bins.some(({ low, high }) => low < high) ? " Pale bars cover a range." : "");
  return h(
    "div.grid",
    renderCard(
      "Sizes",
      describeBins(`How many ${nodes} ${addArticle(edge)} has.`, sizes),
      renderHistogram(sizes, "Size", capitalise(edges)),
    ),
    renderCard(
      "Degrees",
      describeBins(`How many ${edges} ${addArticle(node)} is in.`, degrees),
      renderHistogram(degrees, "Degree", capitalise(nodes)),
    ),
  );
}

/**
 * Creates a drop zone for incremental updates: a child hypergraph gets the new rows, and inherits the read
 * options and training settings.
 */
function createAppendDropzone({ hypergraph, models, terminology }) {
  const readFile = (file) => importWithDialog(file, {}, { parent: hypergraph.id, train: models.length > 0 });
  const hint = `This data stays as it is. A copy gets the new ones${models.length ? ", and a model with the same settings" : ""}.`;
  const navigateToResult = (stored) =>
    navigate(stored.length > 1 ? "#/" : buildRoute(stored[0].id, stored[0].model ? "evaluation" : "data"));
  return h(
    "div.compact",
    createDropzone(
      { title: `Drop more ${terminology.edges} here`, hint, label: "Choose more", readFile },
      navigateToResult,
    ),
  );
}

const formatModelSuffix = ({ length }) => (length ? `, with its ${formatCount(length, "trained model")}` : "");

async function reimportFile({ hypergraph, models }) {
  const { file, options } = uploads.get(hypergraph.id);
  const note = `The new reading replaces the stored one${formatModelSuffix(models)}.`;
  const stored = await importWithDialog(
    file,
    { initialOptions: options, note, expanded: true },
    { name: hypergraph.name },
  );
  if (!stored) return;
  await deleteHypergraph(hypergraph);
  navigate(buildRoute(stored.id, "data"));
}

async function confirmAndDelete({ hypergraph, models }) {
  const consequence = `It is removed from the service for good${formatModelSuffix(models)}.`;
  if (
    (await confirmDeletion(`Delete ${getHypergraphName(hypergraph)}?`, consequence)) &&
    (await deleteHypergraph(hypergraph))
  )
    navigate("#/");
}

/** Asks for confirmation if an active training job depends on `hypergraph`. Resolves to whether it was deleted. */
async function deleteHypergraph(hypergraph) {
  const path = `hypergraphs/${hypergraph.id}`;
  try {
    await deleteResource(path);
  } catch (error) {
    if (error.code !== "hypergraph_in_use") throw error;
    const warning = h("p", `${formatCount(error.needed_by.length, "unfinished job")} would fail without it.`);
    if (
      !(await confirmAction(
        `${getHypergraphName(hypergraph)} is still needed`,
        "Delete all the same",
        warning,
        "danger",
      ))
    )
      return false;
    await deleteResource(path, { force: true });
  }
  return true;
}
