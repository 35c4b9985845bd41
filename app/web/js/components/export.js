// Controls that export a hypergraph in a selected format.

import { getJson } from "../api.js";
import { h, setChildren } from "../dom.js";
import { renderSelect } from "./forms.js";
import { createActionButton, renderNotice } from "./status.js";

const METABOLIC_FORMATS = [
  ["sbml", "SBML"],
  ["cobra", "COBRA JSON"],
  ["yaml", "COBRA YAML"],
];
const GENERIC_FORMATS = [
  ["csv", "CSV"],
  ["json", "hyperfill JSON"],
  ["hif", "HIF"],
];

/**
 * Returns a format `select`, a `status` element that lists what the selected format omits, and
 * `showDownload(result)`, which takes the result of `downloadFile`.
 *
 * The default is the upload's format, unless that is hyperfill JSON. Metabolic formats are listed only if `directed`.
 */
export function createFormatPicker({ id, directed, report }) {
  const select = renderSelect(
    { "aria-label": "File format", onchange: () => showStatus() },
    [...(directed ? METABOLIC_FORMATS : []), ...GENERIC_FORMATS],
    report.format !== "json" && report.format,
  );
  const status = h("div.slot", { role: "status" });
  let warningsByFormat = {};

  function showStatus({ name, exportWarnings = warningsByFormat[select.value] ?? [] } = {}) {
    const paragraphs = [
      name && h("p", "Saved ", h("strong", name), "."),
      exportWarnings.length > 0 && h("p", "This format can't hold everything. ", exportWarnings.join(" ")),
    ].filter(Boolean);
    const severity = exportWarnings.length ? "warn" : "plain";
    setChildren(status, paragraphs.length > 0 && renderNotice(severity, h("div", paragraphs)));
  }

  getJson(`hypergraphs/${id}/export/losses`).then(
    (response) => {
      warningsByFormat = response;
      for (const option of [...select.options]) if (!(option.value in response)) option.remove();
      if (!status.hasChildNodes()) showStatus();
    },
    () => {}, // the download reports the same warnings, or the same error
  );
  return { select, status, showDownload: showStatus };
}

/**
 * Each item of `actions` is `{ selector, label, downloadAs, control }`. `downloadAs(format)` must return the result of
 * `downloadFile`. The optional `control` follows the button. Falsy items are skipped.
 */
export function createExportControls(hypergraph, ...actions) {
  const { select, status, showDownload } = createFormatPicker(hypergraph);
  const renderAction = ({ selector, label, downloadAs, control }) => [
    createActionButton(selector, label, async () => showDownload(await downloadAs(select.value))),
    control,
  ];
  return h("div.stack", h("div.actions", select, actions.filter(Boolean).map(renderAction)), status);
}
