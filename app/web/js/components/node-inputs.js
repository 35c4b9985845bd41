// Inputs for nodes and equations, with autocompletion that follows the ARIA combobox pattern.

import { getJson } from "../api.js";
import { generateId, h, setChildren } from "../dom.js";
import { formatCount } from "../format.js";
import { renderField, renderSelect } from "./forms.js";

const MAX_MATCHES = 8;
const DEBOUNCE_MILLISECONDS = 80;

/**
 * Returns the listbox, which the caller inserts after `input`. `getSearchTerm()` returns the text to search for, or
 * null. With `autoSelect`, an exact match is preselected. A fuzzy match is never preselected.
 */
export function createAutocomplete(input, { model, terminology }, { getSearchTerm, onpick, autoSelect = false }) {
  const list = h("ul.options", { id: generateId(), role: "listbox", "aria-label": "Matches", hidden: true });
  let [nodes, activeIndex, latestRequestId, timer, displayedTerm] = [[], -1, 0, 0, null];
  Object.assign(input, { role: "combobox", ariaAutoComplete: "list", autocomplete: "off", spellcheck: false });
  input.setAttribute("aria-controls", list.id);
  input.setAttribute("autocapitalize", "off");

  function showMatches(matches, message) {
    nodes = matches;
    setChildren(list, nodes.map(renderOption), message && h("li.hint", { role: "status" }, message));
    list.hidden = !list.childElementCount;
    input.ariaExpanded = String(!list.hidden);
    setActiveIndex(autoSelect && displayedTerm ? findExactMatch(nodes, displayedTerm) : -1);
  }

  function closeList() {
    clearTimeout(timer);
    [latestRequestId, displayedTerm] = [latestRequestId + 1, null];
    showMatches([]);
  }

  function setActiveIndex(newIndex) {
    activeIndex = newIndex;
    nodes.forEach((_, index) => (list.children[index].ariaSelected = String(index === activeIndex)));
    input.setAttribute("aria-activedescendant", list.children[activeIndex]?.id ?? "");
  }

  function selectNode(node) {
    closeList();
    onpick(node);
  }

  const renderOption = (node) =>
    h(
      "li",
      { id: generateId(), role: "option", onclick: () => selectNode(node) },
      h("span", h("code", node.id), node.name !== node.id && node.name),
      h(
        "span.hint",
        node.type && `${node.type}, `,
        node.degree || !model.pool_report ? `in ${formatCount(node.degree, terminology.edge)}` : "only in the pool",
      ),
    );

  /** Resolves to false if later input made the response stale. */
  async function searchNodes() {
    clearTimeout(timer);
    const [searchTerm, requestId] = [getSearchTerm(), ++latestRequestId];
    if (searchTerm === null) return closeList();
    const response = await getJson(`models/${model.id}/nodes`, { q: searchTerm, limit: MAX_MATCHES }).catch(
      (error) => ({ error }),
    );
    if (requestId !== latestRequestId) return false;
    displayedTerm = searchTerm;
    showMatches(
      response.items ?? [],
      response.error?.message ?? (!response.total && `No ${terminology.node} matches “${searchTerm}”.`),
    );
    response.error?.reconnected?.then(() => requestId === latestRequestId && searchNodes());
    return true;
  }

  async function onkeydown(event) {
    if (event.isComposing) return;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      if (nodes.length)
        setActiveIndex((Math.max(activeIndex, -Math.max(step, 0)) + step + nodes.length) % nodes.length);
      else searchNodes();
    } else if (event.key === "Enter" && (activeIndex >= 0 || (autoSelect && getSearchTerm()))) {
      event.preventDefault();
      // Search again first if the displayed matches belong to an earlier term.
      if (displayedTerm !== getSearchTerm() && !(await searchNodes())) return;
      if (nodes[activeIndex]) selectNode(nodes[activeIndex]);
      else if (nodes.length)
        showMatches(nodes, `“${displayedTerm}” does not identify one ${terminology.node}. Choose one from the list.`);
    } else if (event.key === "Enter" || event.key === "Escape") closeList();
  }

  input.addEventListener("input", () => {
    clearTimeout(timer);
    latestRequestId++;
    setActiveIndex(-1);
    timer = setTimeout(searchNodes, DEBOUNCE_MILLISECONDS);
  });
  input.addEventListener("keydown", onkeydown);
  input.addEventListener("click", searchNodes);
  input.addEventListener("blur", closeList);
  list.addEventListener("mousedown", (event) => event.preventDefault()); // keeps the focus in the input
  closeList();
  return list;
}

/** Returns the index of the only node whose id, or else whose name, is `text`, or -1. Letter case only breaks ties. */
function findExactMatch(nodes, text) {
  const equalsIgnoringCase = (label) => label?.toLowerCase() === text.toLowerCase();
  const matches = [
    ({ id }) => id === text,
    ({ name }) => name === text,
    ({ id }) => equalsIgnoringCase(id),
    ({ name }) => equalsIgnoringCase(name),
  ]
    .map((isMatch) => nodes.filter(isMatch))
    .find(({ length }) => length);
  return matches?.length === 1 ? nodes.indexOf(matches[0]) : -1;
}

/** Resolves to the name of the model's node `id`, or to null if it has none besides its id. */
export async function fetchNodeName(model, id) {
  const [node] = (await getJson(`models/${model.id}/nodes`, { q: id, limit: 1 })).items;
  return node?.id === id && node.name !== id ? node.name : null;
}

const SEPARATOR_PATTERN = String.raw`\s(?:\+|<?[-=]+>?|[→←⇌↔])(?:\s+|$)`;
export const TERM_SEPARATOR = new RegExp(String.raw`(\s*${SEPARATOR_PATTERN})`);
const BEFORE_TERM = new RegExp(String.raw`^(?:.*${SEPARATOR_PATTERN})?\s*(?:[\d.]+\s+)?`); // includes the optional coefficient
const AFTER_TERM = new RegExp(`${SEPARATOR_PATTERN}|$`);

/** A reaction input that autocompletes the term at the caret. The service parses the equation. */
export function createEquationInput(context, value) {
  const input = h("input.mono", { value, required: true, placeholder: "2 a + b -> c" });

  function getTermRange() {
    const caret = input.selectionStart;
    return [
      input.value.slice(0, caret).match(BEFORE_TERM)[0].length,
      caret + input.value.slice(caret).search(AFTER_TERM),
    ];
  }

  const listbox = createAutocomplete(input, context, {
    getSearchTerm: () => input.value.slice(...getTermRange()).trim() || null,
    onpick: (node) => input.setRangeText(node.id, ...getTermRange(), "end"),
  });
  return h("div.combobox", input, listbox);
}

/** Selects nodes by id or name, and calls `onchange(ids)` on each change. With `single`, at most one is selected. */
export function createNodePicker(context, ids, onchange, { single = false } = {}) {
  const chipList = h("span.chips");
  const names = new Map(); // a promise for each id
  const input = h("input", { placeholder: "Type an id or a name" });
  input.addEventListener("keydown", ({ key, repeat }) => {
    if (key === "Backspace" && !repeat && !input.value && ids.length) setSelection(ids.slice(0, -1));
  });

  function renderChip(id) {
    const onclick = () => setSelection(ids.filter((otherId) => otherId !== id));
    const chip = h(
      "span.chip",
      h("code", id),
      h("button", { type: "button", "aria-label": `Remove ${id}`, onclick }, "×"),
    );
    if (!names.has(id))
      names.set(
        id,
        fetchNodeName(context.model, id).catch(() => null),
      );
    names.get(id).then((name) => name && chip.prepend(h("span.name", name)));
    return chip;
  }

  function setSelection(selectedIds) {
    ids = [...new Set(selectedIds)];
    setChildren(chipList, ids.map(renderChip));
    input.focus();
    onchange(ids);
  }

  function onpick(node) {
    input.value = "";
    setSelection(single ? [node.id] : [...ids, node.id]);
  }

  const listbox = createAutocomplete(input, context, {
    getSearchTerm: () => input.value.trim(),
    onpick,
    autoSelect: true,
  });
  return h("div.combobox.picker", setChildren(chipList, ids.map(renderChip)), input, listbox);
}

/** A node type filter. Returns null if the hypergraph has fewer than two node types. */
export function createTypePicker({ hypergraph, query }, label, onchange) {
  const types = Object.keys(hypergraph.statistics.node_types ?? {});
  if (types.length < 2) return null;
  const options = [["", "Any type"], ...types.map((type) => [type, type])];
  return renderField(
    label,
    renderSelect({ onchange: ({ target }) => onchange(target.value) }, options, query.get("type")),
  );
}
