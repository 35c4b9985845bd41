// Selection of a model's candidate pool and references.

import { h, setChildren } from "../dom.js";
import { formatCount, formatNumber, getHypergraphName } from "../format.js";
import { renderCheckbox, renderDisclosure, renderField, renderSelect } from "./forms.js";
import { renderCard } from "./layout.js";
import { getModelName } from "./model-picker.js";
import { renderNotice } from "./status.js";
import { createDropzone } from "./upload.js";

const FROM_REFERENCES = "references";

/**
 * Creates a form card. `initialSources` is a model, or has its `pool` and `references`. The default is the catalogue.
 * `trainedModels` are also listed as pools, since each model stores its pool.
 */
export function createSourcePicker(
  { hypergraph, hypergraphs, catalogue, terminology },
  title,
  initialSources,
  trainedModels = [],
) {
  const isCatalogueAvailable = catalogue.installed && hypergraph.directed;
  const otherHypergraphs = hypergraphs.filter(
    ({ id, directed }) => id !== hypergraph.id && (directed || !hypergraph.directed),
  );
  const defaultSourceIds = isCatalogueAvailable && hypergraph.metabolic ? [catalogue.id] : [];
  const [initialPool, initialReferences] = initialSources
    ? [initialSources.pool ?? FROM_REFERENCES, initialSources.references]
    : [defaultSourceIds[0], defaultSourceIds];

  const toOption = (stored) => [
    stored.id,
    `${getHypergraphName(stored)} (${formatCount(stored.hyperedge_count, terminology.edge)})`,
  ];
  const cataloguePoolOptions = isCatalogueAvailable ? [[catalogue.id, "The BiGG catalogue"]] : [];
  const poolOptions = [
    ["", "Choose…"],
    ...cataloguePoolOptions,
    ...otherHypergraphs.map(toOption),
    ...trainedModels.map((model) => [model.id, `That of ${getModelName(model)}`]),
    [FROM_REFERENCES, "Whatever the references have"],
  ];
  const poolSelect = renderSelect(
    { name: "pool", onchange: handlePoolChange },
    poolOptions,
    trainedModels.includes(initialSources) ? initialSources.id : initialPool,
  );

  const createCheckbox = ([value, label], checked) =>
    renderCheckbox({ name: "references", value, checked, onchange: updateSummary }, label);
  const catalogueReferenceOptions = isCatalogueAvailable
    ? [[catalogue.id, `BiGG's ${formatNumber(catalogue.references.length)} curated models`]]
    : [];
  const checkboxList = h(
    "div.stack.tight.capped",
    [...catalogueReferenceOptions, ...otherHypergraphs.map(toOption)].map((option) =>
      createCheckbox(option, initialReferences.includes(option[0])),
    ),
  );
  const [selectionSummary, termsNotice] = [h("span.hint"), renderNotice("plain", h("p", catalogue.terms))];

  function updateSummary() {
    referenceSection.hidden = trainedModels.some(({ id }) => id === poolSelect.value);
    const checkedInputs = [...checkboxList.querySelectorAll(":checked")];
    setChildren(
      selectionSummary,
      checkedInputs.length > 2
        ? `${checkedInputs.length} chosen`
        : checkedInputs.map((checkbox) => checkbox.parentElement.textContent).join(", ") || "none",
    );
    termsNotice.hidden = ![poolSelect, ...checkedInputs].some(({ value }) => value === catalogue.id);
  }

  /** Selects the catalogue's references only with its pool, so that no other pool includes them implicitly. */
  function handlePoolChange() {
    if (isCatalogueAvailable && poolSelect.value !== FROM_REFERENCES)
      checkboxList.querySelector("input").checked = poolSelect.value === catalogue.id;
    updateSummary();
  }

  function addSources(stored, asReferences) {
    poolSelect.append(...stored.map(toOption).map(([value, label]) => h("option", { value }, label)));
    checkboxList.append(...stored.map((source) => createCheckbox(toOption(source), asReferences)));
    if (asReferences) poolSelect.value ||= FROM_REFERENCES;
    else poolSelect.value = stored[0].id;
    (asReferences ? checkboxList.lastChild.firstChild : poolSelect).dispatchEvent(
      new Event("change", { bubbles: true }),
    );
    if (!asReferences) poolSelect.focus();
  }

  const installHint =
    !catalogue.installed &&
    hypergraph.metabolic &&
    h(
      "p.hint",
      "No pool at hand? Whoever runs the service can add the BiGG catalogue with ",
      h("code", catalogue.install),
      ".",
    );
  const [poolHint, referenceHint] = hypergraph.directed
    ? ["A universal model, or a related organism's", "Models of other organisms"]
    : [`A file of candidate ${terminology.edges}`, "Data of the same kind, such as other years"];
  const referenceSection = renderDisclosure(
    ["References to learn from", selectionSummary],
    h(
      "div.grid",
      h(
        "div.stack",
        h("p.hint", `What similar networks have tells which ${terminology.edges} yours is likely to lack.`),
        checkboxList,
      ),
      createDropzone({ title: "Drop references here", hint: referenceHint, label: "Choose references" }, (stored) =>
        addSources(stored, true),
      ),
    ),
  );
  updateSummary();
  return renderCard(
    title,
    null,
    h(
      "div.grid",
      renderField("Pool", poolSelect, `The ${terminology.edges} to choose from.`),
      createDropzone({ title: "Or drop your own pool", hint: poolHint, label: "Choose a pool" }, (stored) =>
        addSources(stored, false),
      ),
    ),
    termsNotice,
    installHint,
    referenceSection,
  );
}

/** Returns the `pool` and `references` of a training request, from a form that contains a source picker. */
export function parseSources(formData) {
  const [pool, references] = [formData.get("pool"), formData.getAll("references")];
  if (!pool) throw new Error("Choose or add a pool first.");
  if (pool === FROM_REFERENCES && !references.length) throw new Error("Choose a pool, or tick some references.");
  return { pool: pool === FROM_REFERENCES ? null : pool, references };
}
