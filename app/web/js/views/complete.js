// Completion view: ranks the missing nodes of a hyperedge or, for pair and forecast models, future partners.

import { downloadFile, postJson } from "../api.js";
import { renderEvidence, renderIdList } from "../components/evidence.js";
import { renderField } from "../components/forms.js";
import { renderBadge, renderCard } from "../components/layout.js";
import { isPairModel } from "../components/model-picker.js";
import { createNodePicker, createTypePicker } from "../components/node-inputs.js";
import { createRankedRow, describeScore, renderDisclaimer, renderEntryHeading } from "../components/predictions.js";
import { createActionButton, loadContent, renderEmptyState, renderNotice } from "../components/status.js";
import { h } from "../dom.js";
import { addArticle, capitalise } from "../format.js";
import { pushRoute } from "../router.js";

const MAX_RESULTS = 20;

export function renderCompleteView(context) {
  const { model, terminology, query, buildLink } = context;
  const single = isPairModel(model);
  let filter = { node: query.getAll("node"), type: query.get("type") };
  const resultContainer = h("div.stack.loose", { "aria-live": "polite" });
  const renderPrompt = () =>
    renderEmptyState(
      `Pick ${addArticle(terminology.node)} to begin`,
      "Start typing above, or click the field to see the best connected.",
    );
  const loadResults = () =>
    loadContent(resultContainer, "Searching…", () =>
      filter.node.length ? renderCompletions(context, filter) : renderPrompt(),
    );

  function updateFilter(change) {
    filter = { ...filter, ...change };
    pushRoute(buildLink("complete", filter));
    loadResults();
  }

  loadResults();
  const [title, description, label] = {
    pairs: [
      "Who is next?",
      `Those most likely to share ${addArticle(terminology.edge)} with one ${terminology.node}, among those who have not yet.`,
      capitalise(terminology.node),
    ],
    future: [
      "Who is next?",
      `Those most likely to share ${addArticle(terminology.edge)} with them in the coming period, anew or again.`,
      `One ${terminology.node} or several`,
    ],
    hyperedges: [
      "Which member is missing?",
      `Give part of ${addArticle(terminology.edge)}, and see what would complete it.`,
      "The members that you know",
    ],
  }[model.settings.target];
  const pairModelHint =
    model.settings.target === "hyperedges" &&
    !context.hypergraph.directed &&
    h(
      "p.hint",
      `To see who is next for one ${terminology.node}, `,
      h("a", { href: buildLink("train") }, "train a model"),
      " for “New pairs”.",
    );
  const picker = createNodePicker(context, filter.node, (nodeIds) => updateFilter({ node: nodeIds }), { single });
  const fields = h(
    "div.toolbar",
    renderField(label, picker),
    createTypePicker(context, "Propose only", (type) => updateFilter({ type })),
  );
  return [renderCard(title, description, fields, pairModelHint), resultContainer];
}

async function renderCompletions(context, { node, type }) {
  const { model, terminology } = context;
  const request = { model: model.id, queries: [node], limit: MAX_RESULTS, types: type ? [type] : [] };
  const { results, queries, meaning } = await postJson("complete", request);
  const warnings = renderQueryWarnings(context, queries[0]);
  if (!results[0].length)
    return [warnings, renderEmptyState("Nothing to propose", "The model found no new way to complete this.")];

  let explainedResults;
  async function loadEvidence(index) {
    explainedResults ??= (await postJson("complete", { ...request, explain: true })).results[0];
    return renderEvidence(context, explainedResults[index].evidence);
  }
  const renderRow = ({ node: nodeId, name, score, known }, index) =>
    createRankedRow({
      rank: index + 1,
      label: nodeId,
      score,
      content: h("div.actions", renderEntryHeading({ id: nodeId, name }), known && renderBadge("Co-occurred before")),
      loadEvidence: () => loadEvidence(index),
    });
  const downloadButton = createActionButton("button", "Download as CSV", () =>
    downloadFile("complete", { format: "csv" }, request),
  );
  return [
    warnings,
    h("div.actions.apart", h("p.hint", describeScore(meaning, terminology)), downloadButton),
    h("ol.ranking.card", results[0].map(renderRow)),
    renderDisclaimer(context),
  ];
}

function renderQueryWarnings({ model, terminology }, { known, stored_with, unknown_nodes }) {
  const targetsHyperedges = model.settings.target === "hyperedges";
  const warnings = [
    unknown_nodes.length > 0 && h("p", "The model does not know ", renderIdList(unknown_nodes), "."),
    targetsHyperedges && known && h("p", `These are ${addArticle(terminology.edge)} of your data already.`),
    targetsHyperedges &&
      stored_with.length > 0 &&
      h("p", "Your data has these together with ", renderIdList(stored_with), ", which the list leaves out."),
  ].filter(Boolean);
  return warnings.length > 0 && renderNotice("warn", h("div", warnings));
}
