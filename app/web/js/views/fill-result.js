// Gap-filling results: growth before and after, added reactions with their reasons, and rejected reactions.

import { downloadFile, postJson, saveBlob } from "../api.js";
import { renderEvidence, renderIdList } from "../components/evidence.js";
import { createExportControls } from "../components/export.js";
import { renderDisclosure, renderSelect } from "../components/forms.js";
import { renderBadge, renderCard, renderMetricTiles, renderTable } from "../components/layout.js";
import { fetchNodeName } from "../components/node-inputs.js";
import { FILL_OPTIONS, replaceOptionNames } from "../components/option-labels.js";
import {
  createRankedRow,
  describeScore,
  loadSuggestionEvidence,
  renderCycle,
  renderDisclaimer,
  renderEntryHeading,
  renderRejection,
  renderSuggestion,
  renderWarnings,
} from "../components/predictions.js";
import { createActionButton, renderNotice } from "../components/status.js";
import { h, intersperse } from "../dom.js";
import { formatEquation } from "../equations.js";
import { formatCount, formatGrowthRate, formatNumber, formatProbability } from "../format.js";
import { buildRoute, navigate } from "../router.js";

const MAX_TITLE_ITEMS = 3;
const MAX_ROWS_WITHOUT_SCROLL = 12;
const VISIBLE_LEAD_COUNT = 5;
const COBRA_FILE_NAME = "filled.xml";

const formatMessage = (message) => replaceOptionNames(message, FILL_OPTIONS);

/** `renderRetryLink(selector, label)` renders a link to the form, prefilled with the settings of `job`. */
export async function renderFillResult(context, job, renderRetryLink) {
  const { conditions, added, passed_over: rejected, leads, notes, draft_cycles } = job;
  const addedForGrowth = added.filter(({ reason }) => reason !== "rank");
  const addedByRank = added.filter(({ reason }) => reason === "rank");
  const renderList = (entries) =>
    h(
      "ol.ranking.card",
      entries.map((entry) => renderAddition(context, job, entry)),
    );
  const byPurpose = Map.groupBy(addedForGrowth, (entry) => JSON.stringify(getPurpose(job, entry)));
  const renderPathway = async (entries) => [
    h("h3.pathway", await renderPathwayTitle(context, getPurpose(job, entries[0]))),
    renderList(entries),
  ];
  const sortedGroups = [...byPurpose.values()].sort(([a], [b]) => b.needed_for.length - a.needed_for.length);
  const pathways = await Promise.all(sortedGroups.map(renderPathway));
  const { meaning } = await postJson("suggest", { model: job.model, limit: 1 });
  const scoreDescription = describeScore(meaning, context.terminology);
  return [
    renderSummary(context, job, renderRetryLink),
    renderMetrics(job, addedForGrowth, addedByRank),
    notes.length > 0 &&
      renderNotice(
        "warn",
        h(
          "div.stack",
          notes.map((note) => h("p", formatMessage(note))),
          draft_cycles.map(renderCycle),
        ),
      ),
    conditions.length > 1 && renderConditionTable(job),
    addedForGrowth.length > 0 &&
      renderSection(
        "Added for growth",
        [
          conditions.every(({ met }) => met)
            ? "It would not grow as you asked if one of these were left out. "
            : "These repair as much as could be repaired. ",
          scoreDescription,
        ],
        pathways,
      ),
    rejected.length > 0 &&
      renderSection(
        "Rejected",
        "These were in line to be added, but failed the checks.",
        h(
          "ul.entries.card",
          rejected.map((entry) => h("li", h("div.what", renderRejection(entry, false)))),
        ),
      ),
    addedByRank.length > 0 &&
      renderSection(
        "Added as likely missing",
        [
          "Growth does not need these. They scored best, and passed the checks. ",
          !addedForGrowth.length && scoreDescription,
        ],
        renderList(addedByRank),
      ),
    leads.length > 0 &&
      renderSection(
        "Leads",
        [
          "These scored best among the rest. They were neither checked nor added. ",
          !added.length && scoreDescription,
          h("a", { href: context.buildLink("suggestions") }, "Pick from all suggestions"),
        ],
        [
          renderList(leads.slice(0, VISIBLE_LEAD_COUNT)),
          leads.length > VISIBLE_LEAD_COUNT &&
            renderDisclosure(
              formatCount(leads.length - VISIBLE_LEAD_COUNT, "more lead"),
              renderList(leads.slice(VISIBLE_LEAD_COUNT)),
            ),
        ],
      ),
    job.hypergraph && conditions.length > 0 && renderCobraExample(job),
    renderDisclaimer(context),
  ];
}

const renderSection = (title, description, content) =>
  h("section.stack", h("header", h("h2", title), h("p.hint", description)), content);

/**
 * Returns the `[severity, title]` of the result. It is a failure if growth was required on a medium and is not reached,
 * or if no growth condition is met. A growth table whose rows are partly met is only a warning.
 */
function getVerdict({ conditions, settings }) {
  if (!conditions.length) return ["good", "Filled by rank"];
  const [{ name, grows, met }] = conditions;
  if (conditions.length === 1) {
    if (met) return ["good", grows ? `It grows on ${name}` : `It does not grow on ${name}`];
    return ["bad", `The fill failed: the condition on ${name} is not met`];
  }
  const metCount = conditions.filter((condition) => condition.met).length;
  if (metCount === conditions.length) return ["good", "It grows as you asked"];
  const unmetGrowth = (condition) => condition.grows && !condition.met;
  const hasUnmetMedium = conditions.some(
    (condition, index) => unmetGrowth(condition) && !settings.conditions[index].source,
  );
  const hasNoGrowth = conditions.some(unmetGrowth) && !conditions.some((condition) => condition.grows && condition.met);
  const countText = `${metCount} of ${conditions.length} conditions are met`;
  return hasUnmetMedium || hasNoGrowth ? ["bad", `The fill failed: only ${countText}`] : ["warn", countText];
}

function renderSummary({ hypergraph }, job, renderRetryLink) {
  const [severity, title] = getVerdict(job);
  const isFailure = severity === "bad";
  const links = [
    !isFailure && renderRetryLink("a", "Change and fill again"),
    createActionButton("button.link", "Additions as CSV", () => downloadFile(`fills/${job.id}`, { format: "csv" })),
    job.hypergraph &&
      h("a", { href: buildRoute(job.hypergraph, "data") }, `Open the ${isFailure ? "partial result" : "filled model"}`),
  ];
  return h(
    `section.notice.verdict.${severity}`,
    h(
      "div",
      h("div", { role: isFailure && "alert" }, h("h2", title), h("p", formatMessage(job.summary))),
      h("p.actions.links", isFailure && renderRetryLink("a.button.primary", "Change and fill again"), links),
    ),
    job.hypergraph
      ? createDownloadControls(hypergraph, job, isFailure)
      : h("p.hint", "The filled model has been deleted."),
  );
}

function createDownloadControls(draft, { id, hypergraph: filledId, conditions }, isFailure) {
  const names = [...new Set(conditions.map(({ name }) => name))];
  const mediumSelect = renderSelect(
    { "aria-label": "Medium to apply" },
    names.map((name) => [name, name]),
  );
  const controls = createExportControls(
    { ...draft, id: filledId },
    {
      selector: isFailure ? "button" : "button.primary",
      label: isFailure ? "Download partial result" : "Download filled model",
      downloadAs: (format) => downloadFile(`hypergraphs/${filledId}/export`, { format }),
    },
    names.length > 0 && {
      selector: "button",
      label: names.length > 1 ? "Download with this medium:" : "Download with the medium applied",
      downloadAs: (format) => downloadFile(`fills/${id}/export`, { format, condition: mediumSelect.value }),
      control: names.length > 1 && mediumSelect,
    },
  );
  if (names.length) controls.firstChild.after(h("p.hint", "The plain download keeps your draft's own medium."));
  return controls;
}

const meetsMinGrowth = ({ min_growth }, growth) => growth >= min_growth * (1 - 1e-6);

/** Returns whether the simulation agrees with `condition` in `phase`, which is "before" or "after". */
function matchesObservation(job, condition, phase) {
  const matchesGrowth = (rate) => meetsMinGrowth(job, rate) === condition.grows;
  // An unmet condition with the right growth was not testable, or lacks a secretion. That also holds before the fill.
  return matchesGrowth(condition[phase]) && (condition.met || !matchesGrowth(condition.after));
}

function renderMetrics(job, addedForGrowth, addedByRank) {
  const { conditions, passed_over: rejected, leads } = job;
  const renderChange = (before, after) => [h("span.before", before, " → "), after];
  const formatMatchCount = (phase) =>
    formatNumber(conditions.filter((condition) => matchesObservation(job, condition, phase)).length);
  const [firstCondition] = conditions;
  return renderMetricTiles([
    conditions.length === 1 && [
      "Growth",
      renderChange(formatGrowthRate(firstCondition.before), formatGrowthRate(firstCondition.after)),
      "before and after",
    ],
    conditions.length > 1 && [
      "As observed",
      renderChange(formatMatchCount("before"), formatMatchCount("after")),
      `of ${formatNumber(conditions.length)}, before and after`,
    ],
    firstCondition && ["Added for growth", formatNumber(addedForGrowth.length)],
    (!firstCondition || addedByRank.length) && ["Added as likely missing", formatNumber(addedByRank.length)],
    ["Rejected", formatNumber(rejected.length), "failed the checks"],
    ["Leads", formatNumber(leads.length), "listed, not added"],
  ]);
}

function renderConditionTable(job) {
  const buildGrowthColumn = (title, phase) => ({
    title,
    numeric: true,
    secondary: phase === "before",
    renderCell: (condition) =>
      renderBadge(
        condition[phase] < 1e-6 ? "no growth" : formatGrowthRate(condition[phase]),
        matchesObservation(job, condition, phase) ? "good" : "bad",
      ),
  });
  const columns = [
    { title: "Condition", renderCell: ({ name, why }) => [name, why && h("div.hint", formatMessage(why))] },
    { title: "Observed", renderCell: ({ grows }) => (grows ? "Growth" : "No growth") },
    buildGrowthColumn("Before", "before"),
    buildGrowthColumn("After", "after"),
  ];
  const rows = job.conditions.toSorted((a, b) => a.met - b.met);
  const table = renderTable(columns, rows);
  table.classList.toggle("capped", rows.length > MAX_ROWS_WITHOUT_SCROLL);
  table.tabIndex = 0; // focusable, for keyboard scrolling
  return renderCard(
    "Observed against simulated",
    "Red differs from what was observed. Conditions that are not met come first.",
    table,
  );
}

/**
 * Returns the `media` that require an addition or, if all growth conditions do, the biomass `precursors` it unblocks.
 */
function getPurpose({ conditions }, { needed_for, blocked_without }) {
  const isRequiredByAll = needed_for.length >= conditions.filter(({ grows, met }) => grows && met).length;
  return isRequiredByAll ? { precursors: blocked_without.toSorted() } : { media: needed_for };
}

async function renderPathwayTitle({ model }, { precursors: ids, media }) {
  const formatOverflow = ({ length }) => length > MAX_TITLE_ITEMS && ` and ${length - MAX_TITLE_ITEMS} more`;
  if (media) return ["Lets it grow on ", media.slice(0, MAX_TITLE_ITEMS).join(", "), formatOverflow(media)];
  async function renderNode(id) {
    const name = await fetchNodeName(model, id);
    return h("span", name && `${name} `, h("code.hint", id));
  }
  const names = await Promise.all(ids.slice(0, MAX_TITLE_ITEMS).map(renderNode));
  return ["Completes the way to ", intersperse(names, ", "), formatOverflow(ids)];
}

function renderAddition(context, job, entry) {
  const { id, name, rank, score, reason, why, alternatives = [] } = entry;
  const alternativesNote =
    alternatives.length > 0 &&
    h(
      "span.hint",
      renderBadge(formatCount(alternatives.length, "alternative"), "warn"),
      " ",
      renderIdList(alternatives.map((alternative) => alternative.id)),
    );

  async function refillWithoutEntry() {
    const newJob = await postJson("fills", { model: job.model, ...job.settings, forbid: [...job.settings.forbid, id] });
    navigate(buildRoute(job.draft, "fill", { fill: newJob.id }));
  }

  const loadEvidence = async () =>
    h(
      "div.stack",
      why &&
        h(
          "div.actions.apart",
          h(
            "p",
            why,
            h(
              "span.hint",
              ` Its bounds are ${formatNumber(entry.lower_bound)} and ${formatNumber(entry.upper_bound)}.`,
            ),
          ),
          reason !== "exchange" && createActionButton("button", "Fill again without it", refillWithoutEntry),
        ),
      alternatives.length > 0 &&
        h(
          "section",
          h("h3", "Each of these could take its place"),
          h("ul.entries", alternatives.map(renderAlternative)),
        ),
      entry.evidence
        ? renderEvidence(context, entry.evidence)
        : rank > 0 && (await loadSuggestionEvidence(context, entry, rank - 1)),
    );
  const content = [renderSuggestion(context, entry, alternativesNote), why && renderWarnings(entry)];
  return createRankedRow({ label: name ?? id, score: reason === "exchange" ? null : score, content, loadEvidence });
}

const renderAlternative = (entry) =>
  h(
    "li",
    h("div.what", renderEntryHeading(entry), h("code", formatEquation(entry.equation))),
    entry.score !== null && h("span.score", formatProbability(entry.score)),
  );

function renderCobraExample({ id, hypergraph: filledId, conditions }) {
  const hasSeveralMedia = conditions.length > 1;
  const simulation = hasSeveralMedia
    ? [
        'with open("media.json", encoding="utf-8") as file:',
        "    media = json.load(file)",
        "for name, medium in media.items():",
        "    model.medium = medium",
        "    print(name, model.slim_optimize(error_value=0))",
      ]
    : ["print(model.slim_optimize(error_value=0))"];
  const code = [
    ...(hasSeveralMedia ? ["import json"] : []),
    "import cobra",
    "",
    `model = cobra.io.read_sbml_model("${COBRA_FILE_NAME}")`,
    ...simulation,
  ];
  // The reported media use the ids of the plain export. Applying a medium may rewrite the document with other ids.
  const exportPath = hasSeveralMedia ? `hypergraphs/${filledId}/export` : `fills/${id}/export`;
  const downloadModel = () => downloadFile(exportPath, { format: "sbml" }, undefined, COBRA_FILE_NAME);
  const media = JSON.stringify(Object.fromEntries(conditions.map(({ name, medium }) => [name, medium])), null, 2);
  return renderDisclosure(
    "Simulate it in cobra",
    h(
      "p",
      `To reproduce the growth shown here, download ${hasSeveralMedia ? "both files" : "the file"} and run this in the same directory.`,
    ),
    h(
      "div.actions",
      createActionButton("button", `Download ${COBRA_FILE_NAME}`, downloadModel),
      hasSeveralMedia &&
        createActionButton("button", "Download media.json", () => saveBlob(new Blob([media]), "media.json")),
    ),
    h("pre.lines", { tabindex: 0 }, code.join("\n")),
  );
}
