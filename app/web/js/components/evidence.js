// The evidence for a candidate's score.

import { h, intersperse } from "../dom.js";
import { formatEquation, parseEquation } from "../equations.js";
import { addArticle, capitalise, formatGibbsEnergy, formatNumber, formatPercent, formatSigned } from "../format.js";
import { renderNeighbourhood } from "../plots/neighbourhood.js";
import { formatTime } from "../times.js";
import { renderBadge, renderBar, renderChips, renderDefinitionList } from "./layout.js";
import { renderMolecules } from "./molecules.js";

const BALANCE_STATUSES = {
  balanced: ["Balanced", "good", "Elements and charge add up as written."],
  balanceable: ["Can balance", "warn", "It does not add up as written, but could with other coefficients."],
  undirected: ["Can balance", "good", "Some sides and coefficients balance it."],
  unbalanced: ["Unbalanced", "bad", "No coefficients make the elements add up."],
  unknown: ["Unknown", "plain", "Not every member has an exact formula."],
};
const MAX_LISTED = 12;

export function renderEvidence({ hypergraph, terminology }, evidence = { nodes: [] }) {
  const { nodes, equation, closest, common_neighbours, balance, dead_ends, weakest_member, contributions } = evidence;
  const { references, history, delta_g, similar_transformation } = evidence;
  const names = new Map(Object.entries(evidence.names ?? {}));
  const renderNode = (id) => h("span", names.get(id) && `${names.get(id)} `, h("code", id));
  const sections = [
    delta_g && renderSection("Gibbs energy", renderGibbsEnergy(delta_g)),
    references && renderSection("In the references", renderReferenceSupport(references)),
    history && renderSection("Past co-occurrences", renderHistory(history, hypergraph)),
    contributions && renderSection("Contributions to the score", renderContributions(contributions)),
    balance && renderSection("Element balance", renderBalance(balance)),
    dead_ends && renderSection("Dead ends that it closes", renderDeadEnds(dead_ends, renderNode)),
    weakest_member && renderSection("The member that fits least", h("p", renderNode(weakest_member.node))),
  ].filter(Boolean);
  const renderClosest = () =>
    closest.length
      ? [
          renderNeighbourhood(nodes, parseEquation(equation, nodes), closest, names),
          h("ul.neighbours", closest.map(renderNeighbour)),
        ]
      : h("p.hint", `No stored ${terminology.edge} is close to it.`);
  // The closest hyperedges of a pair contain only one of its nodes, so prefer common neighbours.
  const neighbourSection = common_neighbours?.length
    ? renderSection(
        `Both have shared ${addArticle(terminology.edge)} with`,
        renderChips(common_neighbours.map(renderNode)),
      )
    : closest && renderSection(`Among the closest stored ${terminology.edges}`, renderClosest());
  const molecules = renderMolecules(equation, evidence);
  const content = [
    molecules && h("div.wide", molecules),
    neighbourSection,
    sections.length > 0 && h("div.stack", sections),
    similar_transformation && renderSimilarTransformation(similar_transformation, evidence),
  ].filter(Boolean);
  return content.length ? h("div.evidence", content) : h("p.hint", "This model gives no evidence for its scores.");
}

/** Describes the sign of a Gibbs energy, unless its 95% confidence interval includes zero. */
function renderGibbsEnergy(energy) {
  let interpretation = energy.value < 0 ? "Favourable from left to right" : "Unfavourable from left to right";
  if (Math.abs(energy.value) <= 2 * energy.uncertainty) interpretation = "Neither direction is clearly favoured";
  return [h("p", formatGibbsEnergy(energy)), h("p.hint", `${interpretation}, at 1 mM and pH 7.5.`)];
}

function renderSimilarTransformation({ id, name, equation, similarity }, evidence) {
  const label = id === null ? "An enzyme reaction with a measured equilibrium" : [h("strong", name ?? id), " "];
  return h(
    "section.wide.stack.tight",
    h("h3", "The most similar known transformation"),
    h("p", label, name && name !== id && h("code.hint", id), h("span.hint", ` · ${formatPercent(similarity)} similar`)),
    h("p", h("code", formatEquation(equation))),
    id !== null && renderMolecules(equation, evidence),
  );
}

const renderSection = (title, content) => h("section", h("h3", title), content);
export const renderIdList = (ids) => [
  intersperse(
    ids.slice(0, MAX_LISTED).map((id) => h("code", id)),
    ", ",
  ),
  ids.length > MAX_LISTED && ", …",
];

const renderNeighbour = ({ id, name, equation, nodes, jaccard }) =>
  h(
    "li",
    h("strong", id),
    h(
      "span",
      name && name !== id && h("div", name),
      equation ? h("code", formatEquation(equation)) : renderIdList(nodes),
    ),
    h("span.hint", `${formatPercent(jaccard)} similar`),
  );

function renderContributions(contributions) {
  const maxEffect = Math.max(1, ...contributions.map(({ effect }) => Math.abs(effect)));
  const renderRow = ({ kind, effect }) =>
    h(
      `li.${effect < 0 ? "against" : "for"}`,
      h("span", capitalise(kind)),
      renderBar(Math.abs(effect) / maxEffect),
      h("span.numeric", `${effect < 0 ? "−" : "+"}${Math.abs(effect).toFixed(2)}`),
    );
  return [
    h("ul.effects", contributions.filter(({ effect }) => Math.abs(effect) >= 0.005).map(renderRow)),
    h("p.hint", "In log-odds, relative to an average candidate."),
  ];
}

function renderReferenceSupport({ names, count: matchCount, of: referenceCount, forwards, backwards }) {
  return [
    h(
      "p",
      `${formatNumber(matchCount)} of ${formatNumber(referenceCount)} have it.`,
      matchCount > 0 && forwards != null && ` It can run this way in ${forwards}, and backwards in ${backwards}.`,
    ),
    names.length > 0 && h("p.hint", names.join(", "), matchCount > names.length && ", …"),
  ];
}

const renderHistory = ({ meetings, last_meeting, pairs, pairs_that_met }, hypergraph) =>
  renderDefinitionList([
    ["Times that all co-occurred", formatNumber(meetings)],
    last_meeting !== null && ["The last time", formatTime(last_meeting, hypergraph)],
    pairs > 1 && ["Pairs that co-occurred", `${formatNumber(pairs_that_met)} of ${formatNumber(pairs)}`],
  ]);

function renderBalance({ status, written, difference = {}, without_formula }) {
  const [label, severity, description] =
    BALANCE_STATUSES[status === "balanceable" && written === false ? "undirected" : status];
  const changes = Object.entries(difference).map(([symbol, delta]) => `${symbol} ${formatSigned(delta)}`);
  return [
    h("p", renderBadge(label, severity), " ", description),
    changes.length > 0 && h("p.hint", `Products minus reactants: ${changes.join(", ")}`),
    without_formula.length > 0 && h("p.hint", "Without one: ", renderIdList(without_formula)),
  ];
}

function renderDeadEnds(deadEnds, renderNode) {
  const renderItem = ({ node, lacks }) => h("li", renderNode(node), h("span.hint", ` has no ${lacks} without it`));
  return deadEnds.length ? h("ul", deadEnds.map(renderItem)) : h("p.hint", "None.");
}
