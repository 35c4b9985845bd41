// Components for predictions: suggested, added and rejected hyperedges, ranked rows, and score disclaimers.

import { postJson } from "../api.js";
import { h } from "../dom.js";
import { formatEquation } from "../equations.js";
import { applyTerminology, formatCount, formatGibbsEnergy, getScoreCaveat } from "../format.js";
import { renderEvidence, renderIdList } from "./evidence.js";
import { renderDisclosure } from "./forms.js";
import { renderBadge, renderScoreBar, renderTable } from "./layout.js";
import { loadContent, renderNotice } from "./status.js";

const LONG_EQUATION_NODE_COUNT = 12; // a longer equation is truncated until its row is expanded
const REJECTION_LABELS = {
  energy: "Energy from nothing",
  mass: "Mass from nothing",
  runaway: "Runaway growth",
  unwanted_growth: "Unwanted growth",
  unbalanced: "Unbalanced",
  duplicate: "Duplicate",
};

/** Returns the accessible label. A generated candidate uses its equation, since its id is not descriptive. */
export const getSuggestionLabel = ({ model }, { id, name, equation }) => name ?? (model.pool_report ? id : equation);

export const renderEntryHeading = ({ id, name }) =>
  h("p", h("strong", name ?? id), " ", name && name !== id && h("code.hint", id));

/** Renders the name, equation and annotations of a suggestion. */
export function renderSuggestion({ model, terminology }, suggestion, ...extraAnnotations) {
  const { dead_ends, new_nodes, references, subsystem, known, delta_g } = suggestion;
  const addTooltip = (element, title) => Object.assign(element, { title });
  const deadEndTooltip = dead_ends.map(({ node, lacks }) => `${node} has no ${lacks}`).join("\n");
  const annotations = [
    known && renderBadge("Co-occurred before"),
    deadEndTooltip &&
      addTooltip(renderBadge(`Closes ${formatCount(dead_ends.length, "dead end")}`, "good"), deadEndTooltip),
    new_nodes.length &&
      addTooltip(
        renderBadge(`Brings ${formatCount(new_nodes.length, `new ${terminology.node}`)}`),
        new_nodes.join("\n"),
      ),
    delta_g && h("span.hint", formatGibbsEnergy(delta_g)),
    references != null && h("span.hint", `In ${formatCount(references, "reference")}`),
    subsystem && h("span.hint", subsystem),
    ...extraAnnotations,
  ].filter(Boolean);
  return [
    model.pool_report && renderEntryHeading(suggestion),
    h(
      "p.equation",
      { class: suggestion.nodes.length > LONG_EQUATION_NODE_COUNT && "long" },
      renderNamedEquation(suggestion),
    ),
    annotations.length > 0 && h("p.traits", annotations),
  ];
}

/** The service formats nodes as `name [id]`. Wrap ids and operators in separate elements for styling. */
function renderNamedEquation({ named_equation, nodes }) {
  const ids = new Set(nodes.map((node) => `[${node}]`));
  const renderToken = (text) => {
    const [, token, comma] = text.match(/^(.*?)(,?)$/s);
    if (ids.has(token)) return [h("code.hint", token.slice(1, -1)), comma];
    if (text === "+") return h("span.plus", text);
    return "→⇌".includes(text) ? h("span.arrow", text) : text;
  };
  return formatEquation(named_equation).split(/( )/).filter(Boolean).map(renderToken);
}

/** Fetches and renders the evidence for the suggestion at `offset` in the results of `query`. */
export async function loadSuggestionEvidence(context, { id }, offset, query = {}) {
  const { results } = await postJson("suggest", { model: context.model.id, ...query, limit: 1, offset, explain: true });
  return results[0]?.id === id && renderEvidence(context, results[0].evidence);
}

export const renderWarnings = ({ warnings }) => warnings.map((warning) => h("p.warning", warning));

/** Renders an entry that failed the safety checks. With `expanded`, its cycle is initially visible. */
export function renderRejection(entry, expanded) {
  const cycle = entry.cycle && renderCycle(entry.cycle);
  if (cycle) cycle.open = expanded;
  return [
    renderEntryHeading(entry),
    h("code", formatEquation(entry.equation)),
    h("p.why", renderBadge(REJECTION_LABELS[entry.reason] ?? "Rejected", "bad"), " ", entry.why),
    cycle,
  ];
}

export function renderCycle({ makes, steps }) {
  const columns = [
    { title: "Reaction", renderCell: ({ id, added }) => [h("code", id), " ", added && renderBadge("new", "warn")] },
    { title: "As it runs", renderCell: ({ equation }) => h("code", formatEquation(equation)) },
    { title: "Flux", numeric: true, secondary: true, renderCell: ({ flux }) => flux },
  ];
  return renderDisclosure(
    h("span", `The cycle of ${formatCount(steps.length, "reaction")} that makes `, renderIdList(makes)),
    renderTable(columns, steps),
  );
}

/** Creates an expandable row. `score` may be null. `loadEvidence` is first called when the row is expanded. */
export function createRankedRow({ checkbox, rank, label, score, content, loadEvidence }) {
  const panel = h("div.reasons", { hidden: true });
  const toggleButton = h(
    "button.quiet",
    { type: "button", "aria-expanded": "false", "aria-label": `Why ${label}?` },
    "Why?",
  );
  toggleButton.addEventListener("click", () => {
    panel.hidden = !panel.hidden;
    toggleButton.ariaExpanded = String(!panel.hidden);
    if (!panel.hasChildNodes()) loadContent(panel, "Gathering the evidence…", loadEvidence);
  });
  return h(
    "li",
    h(
      "div.line",
      h("label.rank", checkbox, rank),
      h("div.what", content),
      score === null ? h("span") : renderScoreBar(score),
      toggleButton,
    ),
    panel,
  );
}

/** Formats the `meaning` field of a response. Only a calibrated score is described as a probability. */
export function describeScore({ question, calibrated }, terminology) {
  const interpretation = calibrated
    ? "It is an estimated probability."
    : "It ranks candidates, but is not a probability.";
  return `The score answers: “${applyTerminology(question, terminology)}” ${interpretation} `;
}

export function renderDisclaimer({ hypergraph, model, buildLink }, recoverySummary) {
  const failsBaseline = model.evaluation?.better_than_counting === false;
  const warning = failsBaseline && h("strong", "This model is not clearly better than a simple baseline. ");
  const evaluationLink = h("a", { href: buildLink("evaluation") }, "How far to trust it");
  return renderNotice(
    failsBaseline ? "warn" : "plain",
    h("p", warning, getScoreCaveat(hypergraph), " ", recoverySummary, evaluationLink),
  );
}
