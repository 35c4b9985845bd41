// Suggestions view: the paginated ranking, with filters and selection.

import { downloadFile, postJson } from "../api.js";
import { renderIdList } from "../components/evidence.js";
import { renderField } from "../components/forms.js";
import { parsePageNumber, renderPagination } from "../components/layout.js";
import { createNodePicker, createTypePicker } from "../components/node-inputs.js";
import {
  createRankedRow,
  describeScore,
  getSuggestionLabel,
  loadSuggestionEvidence,
  renderDisclaimer,
  renderSuggestion,
} from "../components/predictions.js";
import { createSelectionBar } from "../components/selection.js";
import { createActionButton, loadContent, renderEmptyState } from "../components/status.js";
import { h } from "../dom.js";
import { formatNumber, formatProbability } from "../format.js";
import { pushRoute } from "../router.js";

const PAGE_SIZE = 25;
const EXPORT_LIMIT = 1000;

export function renderSuggestionsView(context) {
  const { model, terminology, query, buildLink } = context;
  let filter = { node: query.getAll("node"), type: query.get("type") };
  const resultContainer = h("div.stack");
  const selection = createSelectionBar(context);
  const buildRequest = () => ({ model: model.id, containing: filter.node, types: filter.type ? [filter.type] : [] });

  async function renderPage(page) {
    const [requestFilter, request, offset] = [filter, buildRequest(), (page - 1) * PAGE_SIZE];
    const response = await postJson("suggest", { ...request, limit: PAGE_SIZE, offset });
    if (requestFilter !== filter) return null;
    const isFiltered = requestFilter.node.length > 0 || Boolean(requestFilter.type);
    const checkboxes = selection.createCheckboxes(response.results);
    const pagination = renderPagination(page, PAGE_SIZE, response.total, (targetPage) =>
      buildLink("suggestions", { ...requestFilter, page: targetPage }),
    );
    if (!response.results.length) {
      const reason = isFiltered ? "No candidate fits this filter." : "There are no further candidates.";
      return [renderEmptyState("Nothing to suggest", reason), pagination];
    }
    const renderRow = (suggestion, index) =>
      createRankedRow({
        checkbox: checkboxes.get(suggestion.id),
        // Without a pool, a filter generates new candidates, which have no rank in the unfiltered list.
        rank: (model.pool_report || !isFiltered) && suggestion.rank,
        score: suggestion.score,
        label: getSuggestionLabel(context, suggestion),
        content: [
          renderSuggestion(context, suggestion, renderDirectionScore(suggestion)),
          suggestion.pathway && renderPathway(suggestion, selection),
        ],
        loadEvidence: () => loadSuggestionEvidence(context, suggestion, offset + index, request),
      });
    return [
      h("p.hint", describeScore(response.meaning, terminology)),
      h("ol.ranking.card", response.results.map(renderRow)),
      pagination,
    ];
  }

  const loadPage = (page) => loadContent(resultContainer, "Ranking the candidates…", () => renderPage(page));

  function updateFilter(change) {
    filter = { ...filter, ...change };
    pushRoute(buildLink("suggestions", filter));
    loadPage(1);
  }

  loadPage(parsePageNumber(query));
  const downloadCsv = () => downloadFile("suggest", { format: "csv" }, { ...buildRequest(), limit: EXPORT_LIMIT });
  return [
    renderDisclaimer(context, describeRecovery(model)),
    h(
      "div.toolbar",
      renderField(
        `Only those with these ${terminology.nodes}`,
        createNodePicker(context, filter.node, (node) => updateFilter({ node })),
      ),
      createTypePicker(context, "And otherwise only of this type", (type) => updateFilter({ type })),
      createActionButton("button", `Top ${formatNumber(EXPORT_LIMIT)} as CSV`, downloadCsv),
    ),
    resultContainer,
    selection.element,
  ];
}

/** Describes the top-25 recovery on held-out data, since scores alone overstate precision. */
function describeRecovery({ evaluation }) {
  const recoveredCount = evaluation?.recovery?.top25.found;
  return (
    recoveredCount !== undefined &&
    `In a test with ${evaluation.recovery.hidden} of your own held out, ${recoveredCount} were recovered in the top 25. `
  );
}

const renderDirectionScore = ({ direction_probability }) =>
  direction_probability !== null && h("span.hint", `Direction score ${formatProbability(direction_probability)}`);

function renderPathway({ id, pathway: { size, suggestions: ids } }, selection) {
  const label = ids.length < size ? `Tick its best ${ids.length}` : `Tick all ${size}`;
  const button = h("button.link", { type: "button", onclick: () => selection.setSelected(ids, true) }, label);
  return h("p.hint", "In a pathway with ", renderIdList(ids.filter((otherId) => otherId !== id)), ". ", button);
}
