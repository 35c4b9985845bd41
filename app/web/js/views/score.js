// One candidate's score, direction and evidence.

import { postJson } from "../api.js";
import { renderEvidence, renderIdList } from "../components/evidence.js";
import { renderField } from "../components/forms.js";
import { renderBadge, renderBar, renderCard } from "../components/layout.js";
import { isForecastModel, isPairModel } from "../components/model-picker.js";
import { createEquationInput, createNodePicker, TERM_SEPARATOR } from "../components/node-inputs.js";
import { describeScore, renderDisclaimer } from "../components/predictions.js";
import { createActionButton, loadContent, renderEmptyState, renderNotice } from "../components/status.js";
import { h, setChildren } from "../dom.js";
import { areOpposite, formatEquation, parseEquation } from "../equations.js";
import { addArticle, formatGibbsEnergy, formatPercent, formatProbability } from "../format.js";
import { navigate, pushRoute } from "../router.js";

export function renderScoreView(context) {
  const { hypergraph, model, terminology, query, buildLink } = context;
  const takesEquations = hypergraph.directed && model.settings.target === "hyperedges";
  const resultContainer = h("div.stack.loose", { "aria-live": "polite" });

  async function showExample() {
    const [best] = (await postJson("suggest", { model: model.id, limit: 1 })).results;
    if (!best) throw new Error("The model has nothing to suggest.");
    navigate(buildLink("score", takesEquations && best.tail ? { q: best.equation } : { node: best.nodes }));
  }

  /** `candidate` is an equation or a list of nodes. */
  function loadScore(candidate) {
    const hint = takesEquations
      ? "Type a reaction, or pick two or more members."
      : `Pick at least two ${terminology.nodes}.`;
    loadContent(resultContainer, "Scoring…", () =>
      Array.isArray(candidate) && candidate.length < 2
        ? renderEmptyState(
            "Nothing to score yet",
            hint,
            createActionButton("button", "Show me an example", showExample),
          )
        : renderResult(context, candidate),
    );
  }

  // Each input clears the other, so that the result corresponds to exactly one input.
  function onsubmit(event) {
    event.preventDefault();
    setChildren(pickerContainer, createPickerField([]));
    pushRoute(buildLink("score", { q: equationInput.value }));
    loadScore(equationInput.value);
  }

  function onpick(nodes) {
    equationInput.value = "";
    pushRoute(buildLink("score", { node: nodes }));
    loadScore(nodes);
  }

  const createPickerField = (nodes) =>
    renderField(
      takesEquations
        ? `Or pick its ${terminology.nodes}`
        : `Pick ${isPairModel(model) ? "two " : ""}${terminology.nodes}`,
      createNodePicker(context, nodes, onpick),
      takesEquations && model.directed && "The model finds the two sides itself.",
    );
  const pickerContainer = h("div", createPickerField(query.getAll("node")));
  const equation = createEquationInput(context, query.get("q"));
  const equationInput = equation.querySelector("input");
  const equationForm = h(
    "form.toolbar",
    { onsubmit },
    renderField(
      "Type a reaction",
      equation,
      "Use ids or names. Put spaces around + and the arrow: -> for one way, <=> for both.",
    ),
    h("button.primary", "Score"),
  );

  loadScore(query.get("q") ?? query.getAll("node"));
  const title =
    isPairModel(model) || isForecastModel(model)
      ? `Will they share ${addArticle(terminology.edge)}?`
      : `Does this ${terminology.edge} belong?`;
  return [renderCard(title, null, h("div.grid", takesEquations && equationForm, pickerContainer)), resultContainer];
}

async function renderResult(context, candidate) {
  const { model, terminology } = context;
  if (isPairModel(model) && candidate.length > 2)
    return renderNotice("warn", h("p", `This model scores pairs. Keep two ${terminology.nodes}.`));
  const queryModel = (path, body) => postJson(path, { model: model.id, ...body }).catch(removeItemPath);
  const response = await queryModel("score", { candidates: [candidate], explain: true });
  const [result] = response.results;
  const warnings = renderNodeWarnings(context, candidate, result);
  if (result.score === null)
    return warnings ?? renderNotice("warn", h("p", `A score needs two ${terminology.nodes} that the model knows.`));
  // A scored candidate can have no direction, for example a one-sided reaction.
  const directions =
    model.directed && (await queryModel("direction", { reactions: [candidate] }).catch((error) => ({ error })));
  return [
    warnings,
    h(
      "div.grid",
      renderScoreCard(context, candidate, result, response.meaning),
      directions && renderDirectionCard(directions, result),
    ),
    renderCard(
      "Evidence",
      result.evidence?.equation && ["For ", h("code", formatEquation(result.evidence.equation))],
      renderEvidence(context, result.evidence),
    ),
    renderDisclaimer(context),
  ];
}

/** Rethrows `error` without the JSON path of the request's only item. */
function removeItemPath(error) {
  if (error.place?.[1] === 0) error.message = error.detail.replace(`${error.place[0]}[0]`, "Your input");
  throw error;
}

/** Renders warnings for unknown, isolated and ambiguous nodes. An ambiguous name gets one link per matching node. */
function renderNodeWarnings(
  { terminology, buildLink },
  candidate,
  { score, unknown_nodes, isolated_nodes = [], choices = {}, evidence },
) {
  const buildResolvedQuery = (name, id) => {
    if (Array.isArray(candidate)) return { node: candidate.map((node) => (node === name ? id : node)) };
    const replaceTerm = (term) =>
      term === name || term.replace(/^[\d.]+\s+/, "") === name ? term.slice(0, -name.length) + id : term;
    return { q: candidate.trim().split(TERM_SEPARATOR).map(replaceTerm).join("") };
  };
  const renderChoiceLink = (name, id) =>
    h("a.button", { href: buildLink("score", buildResolvedQuery(name, id)) }, h("code", id));
  const unknown = unknown_nodes.filter((name) => !Object.hasOwn(choices, name));
  // The evidence omits each member that the model cannot describe, and then has no equation.
  const describesAllMembers = Array.isArray(candidate)
    ? evidence?.nodes.length >= candidate.length
    : evidence?.equation;
  const hasNewCompounds = unknown.length > 0 && Boolean(evidence?.smiles && describesAllMembers);
  const warnings = [
    ...Object.entries(choices).map(([name, ids]) =>
      h(
        "p.actions",
        `Which “${name}” do you mean?`,
        ids.map((id) => renderChoiceLink(name, id)),
      ),
    ),
    hasNewCompounds && h("p", "Not in your data, so scored from the molecular structure: ", renderIdList(unknown), "."),
    unknown.length > 0 &&
      !hasNewCompounds &&
      h(
        "p",
        "The model does not know ",
        renderIdList(unknown),
        score === null ? ", so it gives no score. " : ". ",
        "Check the spelling, or pick from the list that opens as you type.",
      ),
    isolated_nodes.length > 0 &&
      h("p", `No ${terminology.edge} of your data has `, renderIdList(isolated_nodes), ", so the score says little."),
  ].filter(Boolean);
  const severity = hasNewCompounds && warnings.length === 1 ? "plain" : "warn";
  return warnings.length ? renderNotice(severity, h("div.stack", warnings)) : null;
}

const renderHeadline = (value, label) => h("p.headline", h("span.value", value), label);

function renderScoreCard({ model, terminology }, candidate, { score, known, resolved_equation: resolved }, meaning) {
  const knownLabel = model.settings.target === "hyperedges" ? "Already in your data" : "Co-occurred before";
  const maskingNote =
    known &&
    meaning.as_if_not_stored &&
    "It was scored as if it were not stored, so a low score marks a doubtful entry.";
  const typed = Array.isArray(candidate) ? candidate.toSorted().join(", ") : candidate.trim().replace(/\s+/g, " ");
  return renderCard(
    "Score",
    null,
    renderHeadline(formatProbability(score), known && renderBadge(knownLabel)),
    renderBar(score),
    resolved && resolved !== typed && h("p", "Interpreted as ", h("code", formatEquation(resolved))),
    h("p.hint", describeScore(meaning, terminology), maskingNote),
  );
}

/** `scoreResult` is the same candidate's result from /score. */
function renderDirectionCard({ error, results, meaning }, scoreResult) {
  if (error) return renderCard("Direction", error.message);
  const [direction] = results;
  if (direction.probability === null) return renderCard("Direction", "The model can't judge its direction.");
  if (!direction.known && scoreResult.evidence?.balance?.status === "unbalanced")
    return renderCard(
      "Direction",
      null,
      renderHeadline("None", renderBadge("Unbalanced", "bad")),
      h("p.hint", "No coefficients conserve its elements, so it can't run in either direction."),
    );
  const typed = parseEquation(scoreResult.resolved_equation ?? scoreResult.evidence?.equation);
  const predicted = parseEquation(direction.resolved_equation);
  const [headline, notes] = (direction.known ? describeStoredDirection : describePredictedDirection)(
    direction,
    predicted?.isReversible,
    meaning,
  );
  return renderCard(
    "Direction",
    null,
    headline,
    h("p.equation", h("code", formatEquation(direction.equation))),
    direction.delta_g && h("p", formatGibbsEnergy(direction.delta_g), h("span.hint", " from left to right")),
    areOpposite(typed, predicted) && h("p", renderBadge("Opposite", "warn"), " That is the reverse of what you typed."),
    h("p.hint", notes),
  );
}

/** Returns the headline and the notes. */
function describeStoredDirection({ predicted_probability: predicted }, isReversible, { calibrated }) {
  if (isReversible) return [renderHeadline("Reversible", renderBadge("As stored")), "Your data lets it run both ways."];
  const value = calibrated
    ? `a probability of ${formatPercent(predicted)}`
    : `a score of ${formatProbability(predicted)}`;
  return [
    renderHeadline("One way", [
      renderBadge("As stored"),
      predicted < 0.5 && renderBadge("The model disagrees", "warn"),
    ]),
    `Without the stored reaction, the model gives this direction ${value}.`,
  ];
}

/** Returns the headline and the notes. Both values are conditional on the reaction's existence. */
function describePredictedDirection({ probability, reversible }, isReversible, { calibrated }) {
  const [formatValue, noun] = calibrated ? [formatPercent, "probability"] : [formatProbability, "score"];
  const existenceNote = "Whether it exists at all is a separate question, which the score answers.";
  if (isReversible)
    return [
      renderHeadline("Reversible", h("span.hint", "if the reaction exists")),
      [
        `The ${noun} that it is reversible is ${formatValue(reversible)}. `,
        `If it is not, left to right has a ${noun} of ${formatValue(probability)}. `,
        existenceNote,
      ],
    ];
  return [
    renderHeadline(formatValue(probability), h("span.hint", `${noun} of this direction, if the reaction exists`)),
    [reversible !== null && `The ${noun} that it is reversible is ${formatValue(reversible)}. `, existenceNote],
  ];
}
