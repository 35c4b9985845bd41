// The import report: how the service parsed a file.

import { h } from "../dom.js";
import { formatEquation } from "../equations.js";
import { addArticle, applyTerminology, capitalise, formatNumber } from "../format.js";
import { renderDisclosure } from "./forms.js";
import { renderBadge, renderChips, renderDefinitionList } from "./layout.js";
import { READ_OPTIONS, replaceOptionNames } from "./option-labels.js";

const FORMAT_LABELS = {
  sbml: "SBML",
  cobra: "COBRA model",
  mat: "COBRA Toolbox model",
  hif: "HIF",
  json: "JSON",
  lines: "One group a line",
  ris: "RIS",
  medline: "MEDLINE",
  wos: "Web of Science",
  bibtex: "BibTeX",
  pubmed: "PubMed",
  openalex: "OpenAlex",
  rxn: "MDL RXN",
  xgi: "XGI",
  hyperedge_index: "PyG hyperedge_index",
};
const SECTION_TITLES = { left_out: "Stored, but left out of training", merged: "Merged", notes: "Worth a look" };

export const getFormatLabel = (report) => FORMAT_LABELS[report.format] ?? capitalise(report.format);

/** Renders each node as a separate chip, so that an incorrect separator is visible. */
export function renderHyperedgePreview(hyperedges) {
  const renderHyperedge = ({ id, nodes, time }) =>
    h("span.entry", id && h("strong", id), renderChips(nodes), time != null && h("span.hint", time));
  return h("span.preview", hyperedges.map(renderHyperedge));
}

export const renderSample = (report) =>
  report.two_sided_count || !report.preview?.length
    ? renderLines(report.sample)
    : renderHyperedgePreview(report.preview);

export function renderImportReport(report, terminology) {
  const sections = Object.entries(SECTION_TITLES).filter(([key]) => report[key].length);
  const buildCoverageRow = (label, count) =>
    count != null && [
      `${capitalise(terminology.nodes)} with ${label}`,
      `${formatNumber(count)} of ${formatNumber(report.node_count)}`,
    ];
  const summary = renderDefinitionList([
    ["Format", getFormatLabel(report)],
    report.encoding && ["Text encoding", report.encoding],
    report.sheets.length && ["Sheets", report.sheets.join(", ")],
    ...Object.entries(report.columns).map(([role, name]) => [
      READ_OPTIONS[`${role}_column`]?.[0] ?? `Column for ${role.replaceAll("_", " ")}`,
      name,
    ]),
    report.two_sided_count && ["Reactions with both sides", formatNumber(report.two_sided_count)],
    report.two_sided_count && ["Reversible", formatNumber(report.reversible_count)],
    buildCoverageRow("a structure", report.structure_count),
    buildCoverageRow("a Gibbs energy", report.energy_count),
    report.feature_count && [`Features of ${addArticle(terminology.node)}`, formatNumber(report.feature_count)],
    ["Training examples", formatNumber(report.example_count)],
  ]);
  const sectionElements = sections.map(([key, title]) =>
    h(
      "div.listings",
      h("h3", title),
      report[key].map((entry) => renderReportEntry(entry, terminology)),
    ),
  );
  return [
    h(
      "div.split",
      summary,
      h("div.stack", sections.length ? sectionElements : h("p", "Nothing was left out or merged.")),
    ),
    report.sample.length > 0 && h("div", h("h3", "The first entries, as they were understood"), renderSample(report)),
  ];
}

function renderReportEntry({ message, total, items }, terminology) {
  const overflowNote = total > items.length && h("p.hint", `And ${formatNumber(total - items.length)} more.`);
  return renderDisclosure(
    [renderBadge(formatNumber(total)), h("span", applyTerminology(replaceOptionNames(message), terminology))],
    renderLines(items),
    overflowNote,
  );
}

const renderLines = (items) =>
  h(
    "ul.lines",
    items.map((item) => h("li", formatEquation(item))),
  );
