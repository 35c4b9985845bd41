// Gap-filling view: the form, the job's progress and the fill history.

import { buildFormData, deleteResource, getJson, postJson } from "../api.js";
import { confirmDeletion } from "../components/dialog.js";
import { createForm, renderField, renderOptionalFields, renderSelect } from "../components/forms.js";
import { renderBadge, renderCard, renderTable } from "../components/layout.js";
import { createMediaPicker } from "../components/media.js";
import { generateModelName } from "../components/model-picker.js";
import { FILL_OPTIONS, replaceOptionNames } from "../components/option-labels.js";
import { createJobProgress, isJobActive } from "../components/progress.js";
import { createSourcePicker, parseSources } from "../components/sources.js";
import { createActionButton, renderEmptyState, renderNotice } from "../components/status.js";
import { h } from "../dom.js";
import { applyTerminology, formatDateTime } from "../format.js";
import { buildRoute, navigate, reloadRoute } from "../router.js";
import { renderFillResult } from "./fill-result.js";

const TOP_OPTIONS = [10, 25, 50, 100];
const DEFAULT_TIME_LIMIT_SECONDS = 600;

export async function renderFillView(context) {
  const { hypergraph, query, signal } = context;
  if (hypergraph.untrainable)
    return renderEmptyState("This can't be filled", applyTerminology(hypergraph.untrainable, context.terminology));
  if (!query.has("fill")) {
    const { items } = await getJson("fills", { draft: hypergraph.id });
    const previousId = items.find(({ id }) => id === query.get("again"))?.id;
    return [
      createFillForm(context, previousId && (await getJson(`fills/${previousId}`))),
      items.length > 0 && renderFillHistory(context, items),
    ];
  }
  const job = await getJson(`fills/${query.get("fill")}`);
  const renderRetryLink = (selector, label) =>
    h(selector, { href: buildRoute(hypergraph.id, "fill", { again: job.id, ...getRouteSources(query) }) }, label);
  if (job.status === "ready") {
    const model = await getJson(`models/${job.model}`);
    return renderFillResult(
      { ...context, model, buildLink: (step) => buildRoute(hypergraph.id, step, { model: job.model }) },
      job,
      renderRetryLink,
    );
  }
  if (!isJobActive(job)) {
    const title = job.status === "failed" ? "The fill failed" : "The fill was cancelled";
    return renderEmptyState(
      title,
      job.error ? replaceOptionNames(job.error, FILL_OPTIONS) : "Your draft is as it was.",
      renderRetryLink("a.button.primary", "Try again"),
    );
  }
  const progress = createJobProgress("fills", job, { title: "Filling the gaps", cancelLabel: "Cancel", signal });
  progress.ended.then(reloadRoute);
  return progress.element;
}

/** A fill that stops during training has no model to name its pool and references, so the route contains them. */
const getRouteSources = (query) => ({ pool: query.get("pool"), references: query.getAll("references") });

/** Returns the compounds that all growth conditions must secrete, and the `conditions` without those. */
function extractCommonSecretions(conditions = []) {
  const lists = conditions.filter(({ grows }) => grows).map(({ secretes }) => secretes);
  const common = (lists[0] ?? []).filter((id) => lists.every((list) => list.includes(id)));
  const removeCommon = (condition) => ({
    ...condition,
    secretes: condition.secretes.filter((id) => !common.includes(id)),
  });
  return { secretes: common, conditions: conditions.map(removeCommon) };
}

/** Creates the form, prefilled with the settings of `previousFill`. */
function createFillForm(context, previousFill) {
  const { hypergraph, models, query, buildLink } = context;
  const settings = { ...previousFill?.settings, ...extractCommonSecretions(previousFill?.settings.conditions) };
  const mediaPicker = createMediaPicker(context, settings.conditions);
  const hasObjective = hypergraph.statistics.objective?.length !== 0;

  async function startFill(formData) {
    const request = await buildFillRequest(formData, mediaPicker.getConditions(), hasObjective, settings.weights);
    const sources = parseSources(formData);
    const model = findTrainedModel(models, sources);
    const modelFields = model
      ? { model: model.id }
      : { hypergraph: hypergraph.id, ...sources, training: { name: generateModelName(models) } };
    const { id } = await postJson("fills", { ...modelFields, ...request });
    if (element.isConnected) navigate(buildRoute(hypergraph.id, "fill", { fill: id, ...(!model && sources) }));
  }

  const modelsWithPool = models.filter(({ status, pool_report }) => status === "ready" && pool_report);
  const routeSources = getRouteSources(query);
  const initialSources =
    models.find(({ id }) => id === previousFill?.model) ??
    (routeSources.pool || routeSources.references.length ? routeSources : null) ??
    modelsWithPool.find((model) => model === context.model) ??
    modelsWithPool[0];
  // A pool id cannot identify these models: their method is not "auto", or their pool is not stored on this service.
  const storedIds = [context.catalogue, ...context.hypergraphs].map(({ id }) => id);
  const customModels = modelsWithPool.filter(
    ({ pool, references, settings: { method } }) => method !== "auto" || !storedIds.includes(pool ?? references[0]),
  );
  const element = createForm(
    "Fill the gaps",
    startFill,
    !hasObjective &&
      renderNotice(
        "warn",
        h(
          "p",
          "This file has no objective, so growth can't be simulated. Name its biomass reaction under “More options”, or tick no medium to add the likeliest reactions.",
        ),
      ),
    mediaPicker.element,
    createSourcePicker(context, "Where may the missing reactions come from?", initialSources, customModels),
    h("div.fields.wide", renderTopField(hasObjective, settings.top)),
    renderAdvancedOptions(hypergraph, settings),
  );
  const hasImportNotes = hypergraph.report.notes.some(({ kind }) => kind !== "unused");
  const importNotes =
    hasImportNotes &&
    renderNotice(
      "plain",
      h(
        "p",
        "Some things in the file are worth a look. ",
        h("a", { href: buildLink("data") }, "See the import report"),
      ),
    );
  return [importNotes, element];
}

function renderTopField(hasObjective, previousTop) {
  const counts = [...new Set([...TOP_OPTIONS, previousTop])].filter(Boolean).sort((a, b) => a - b);
  const options = [
    ["", hasObjective ? "Nothing: list the best others as leads" : "Up to 25 that are probably missing"],
    ...(hasObjective ? [] : [["0", "Nothing: list the best others as leads"]]),
    ...counts.map((count) => [String(count), `The best ${count} that pass the checks`]),
  ];
  return renderField(
    "Besides what growth needs, add",
    renderSelect({ name: "top" }, options, String(previousTop ?? "")),
  );
}

function renderAdvancedOptions(
  { statistics },
  { objective, min_growth, secretes, forbid = [], time_limit, weights = {} },
) {
  const renderOption = (name, attributes, extraHint) =>
    renderField(FILL_OPTIONS[name][0], h("input", { name, ...attributes }), [FILL_OPTIONS[name][1], extraHint]);
  const positiveNumber = { type: "number", min: 1e-9, step: "any" };
  const timeLimit = time_limit === DEFAULT_TIME_LIMIT_SECONDS ? null : time_limit;
  const hasWeights = Object.keys(weights).length > 0;
  return renderOptionalFields(
    "More options",
    [objective, min_growth, secretes.length, forbid.length, timeLimit, hasWeights].some(Boolean),
    h(
      "div.fields",
      renderOption("objective", { value: objective, placeholder: statistics.objective?.join(", ") }),
      renderOption("min_growth", { ...positiveNumber, value: min_growth, placeholder: "Any" }),
      renderOption("secretes", { value: secretes.join(", ") }),
      renderOption("forbid", { value: forbid.join(", ") }),
      renderOption("time_limit", { ...positiveNumber, value: timeLimit, placeholder: DEFAULT_TIME_LIMIT_SECONDS }),
      renderOption("weights", { type: "file" }, hasWeights && " Without a file, those of the last fill are kept."),
    ),
  );
}

async function buildFillRequest(formData, conditions, hasObjective, previousWeights) {
  if (!conditions.length && hasObjective) throw new Error("Tick a medium first.");
  const parseList = (name) =>
    formData
      .get(name)
      .split(",")
      .map((id) => id.trim())
      .filter(Boolean);
  const parseNumber = (name) => (formData.get(name) ? Number(formData.get(name)) : undefined);
  const [file, secretes] = [formData.get("weights"), parseList("secretes")];
  const addSecretions = (condition) =>
    condition.grows === false
      ? condition
      : { ...condition, secretes: [...new Set([...(condition.secretes ?? []), ...secretes])] };
  return {
    conditions: conditions.map(addSecretions),
    top: parseNumber("top"),
    min_growth: parseNumber("min_growth"),
    time_limit: parseNumber("time_limit"),
    explain: true,
    objective: formData.get("objective").trim() || null,
    forbid: parseList("forbid"),
    weights: file.name ? (await postJson("fills/weights", buildFormData({ file }))).weights : previousWeights,
  };
}

/** Returns the model that `pool` identifies, or else a ready model that was trained on the same sources. */
function findTrainedModel(models, { pool, references }) {
  const hasSameSources = (model) =>
    model.status === "ready" &&
    model.settings.method === "auto" &&
    model.settings.target === "hyperedges" &&
    model.pool === pool &&
    model.references.toSorted().join() === references.toSorted().join();
  return models.find(({ id }) => id === pool) ?? models.find(hasSameSources);
}

function renderFillHistory({ hypergraph }, fills) {
  async function deleteFill({ id }) {
    if (!(await confirmDeletion("Delete this fill's report?", "The filled model stays among your data."))) return;
    await deleteResource(`fills/${id}`);
    reloadRoute();
  }
  const renderFillLink = ({ id, created_at }) =>
    h("a.name", { href: buildRoute(hypergraph.id, "fill", { fill: id }) }, formatDateTime(created_at));
  const columns = [
    {
      title: "Fill",
      renderCell: (job) => [
        renderFillLink(job),
        h(
          "div",
          job.summary
            ? replaceOptionNames(job.summary, FILL_OPTIONS)
            : renderBadge(job.status, job.status === "failed" ? "bad" : "plain"),
        ),
      ],
    },
    {
      title: h("span.unseen", "Actions"),
      numeric: true,
      renderCell: (job) => createActionButton("button.quiet.danger", "Delete", () => deleteFill(job)),
    },
  ];
  return renderCard("Earlier fills", null, renderTable(columns, fills));
}
