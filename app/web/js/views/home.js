// Home view: file upload and the list of stored hypergraphs.

import { buildFormData, getJson, postJson } from "../api.js";
import { parsePageNumber, renderCard, renderPagination, renderTable } from "../components/layout.js";
import { createActionButton } from "../components/status.js";
import { createDropzone, importFile } from "../components/upload.js";
import { h } from "../dom.js";
import { EXAMPLE_DRAFT, EXAMPLE_POOL } from "../example.js";
import { formatCount, formatDateTime, formatNumber, getHypergraphName } from "../format.js";
import { buildRoute, navigate } from "../router.js";

const PAGE_SIZE = 20;
const FORMATS_HINT =
  "A metabolic model in SBML, JSON, YAML or .mat, a table, a bibliography, HIF, or a .hyperfill file";
const STEPS = [
  ["Drop a draft", "A metabolic model that does not grow yet, from CarveMe, gapseq, ModelSEED or manual curation."],
  [
    "Choose a medium",
    "Or several, or a table of growth results. The missing reactions come from a pool, such as BiGG's.",
  ],
  ["Get a model that grows", "With the reason for each addition, and checked so that nothing comes from nothing."],
];

const getInitialRoute = ({ id, statistics, untrainable }) =>
  buildRoute(id, statistics.objective.length && !untrainable ? "fill" : "data");

/** Imports `file`. Resolves to the route of the created resource, or to null if the user cancelled. */
async function readFile(file) {
  if (file.name.endsWith(".hyperfill")) {
    const model = await postJson("models", buildFormData({ file }));
    return buildRoute(model.hypergraph, "evaluation", { model: model.id });
  }
  const stored = await importFile(file);
  return stored && getInitialRoute(stored);
}

/** Navigates to the uploaded resource, or to the list if there are several. */
const navigateToResult = (routes) => navigate(routes.length > 1 ? "#/" : routes[0]);

export async function renderHomeView({ query }) {
  const page = parsePageNumber(query);
  const { items, total } = await getJson("hypergraphs", { limit: PAGE_SIZE, offset: (page - 1) * PAGE_SIZE });
  return h(
    "div.stack.loose",
    h(
      "header.welcome",
      h("h1", { tabindex: -1 }, "Find what your network is missing"),
      h("p", "Make a draft metabolic model grow. Or find likely co-authors, and the next readers of the same books."),
    ),
    createDropzone({ title: "Drop a file here", hint: FORMATS_HINT, readFile }, navigateToResult),
    h("p.hint.centred", "No file at hand? ", createActionButton("button.link", "Try a small example", storeExample)),
    total
      ? renderCard(
          "Your data",
          null,
          renderHypergraphTable(items),
          renderPagination(page, PAGE_SIZE, total, (targetPage) => `#/?page=${targetPage}`),
        )
      : h(
          "ol.steps",
          STEPS.map(([title, text]) => h("li", h("h2", title), h("p.hint", text))),
        ),
  );
}

async function storeExample() {
  const storeHypergraph = (hypergraph) => postJson("hypergraphs", hypergraph, { train: false });
  if (!(await getJson("catalogue")).installed) await storeHypergraph(EXAMPLE_POOL);
  navigate(getInitialRoute(await storeHypergraph(EXAMPLE_DRAFT)));
}

function renderHypergraphTable(hypergraphs) {
  const renderLink = (row) => h("a.name", { href: buildRoute(row.id, "data") }, getHypergraphName(row));
  const columns = [
    { title: "Name", renderCell: renderLink },
    {
      title: "Holds",
      numeric: true,
      renderCell: (row) => formatCount(row.hyperedge_count, row.directed ? "reaction" : "group"),
    },
    { title: "Members", secondary: true, numeric: true, renderCell: (row) => formatNumber(row.node_count) },
    { title: "Added", secondary: true, numeric: true, renderCell: (row) => formatDateTime(row.created_at) },
  ];
  return renderTable(columns, hypergraphs);
}
