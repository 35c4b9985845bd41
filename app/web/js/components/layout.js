// Layout components: cards, metric tiles, tables and pagination.

import { h } from "../dom.js";
import { formatNumber, formatProbability } from "../format.js";

export const renderCard = (title, description, ...content) =>
  h("section.card.stack", h("header", h("h2", title), description && h("p.hint", description)), content);

/** Each item of `metrics` is `[label, value, note]`. Falsy items are skipped. */
export function renderMetricTiles(metrics) {
  const renderTile = ([label, value, note]) =>
    h("div", h("dt", label), h("dd.value", value), note && h("dd.hint", note));
  return h("dl.tiles", metrics.filter(Boolean).map(renderTile));
}

/** Each item of `pairs` is `[label, value]`. Falsy items are skipped. */
export const renderDefinitionList = (pairs) =>
  h(
    "dl.facts",
    pairs.filter(Boolean).map(([label, value]) => h("div", h("dt", label), h("dd", value))),
  );

/**
 * Each item of `columns` is `{ title, renderCell(row), numeric, secondary, order }`. Falsy items are skipped.
 * Secondary columns are hidden on narrow screens.
 */
export function renderTable(columns, rows) {
  columns = columns.filter(Boolean);
  const getCellAttributes = ({ numeric, secondary }) => ({
    class: `${numeric ? "numeric" : ""} ${secondary ? "minor" : ""}`,
  });
  const headerRow = h(
    "tr",
    columns.map((column) =>
      h("th", { scope: "col", "aria-sort": column.order, ...getCellAttributes(column) }, column.title),
    ),
  );
  const renderRow = (row) =>
    h(
      "tr",
      columns.map((column) => h("td", getCellAttributes(column), column.renderCell(row))),
    );
  return h("div.scrolls", h("table", h("thead", headerRow), h("tbody", rows.map(renderRow))));
}

export const renderBadge = (text, severity = "plain") => h(`span.badge.${severity}`, text);

export const renderChips = (items) =>
  h(
    "span.members",
    items.map((item) => h("span.chip", item)),
  );

export function renderBar(fraction) {
  const element = h("span.bar");
  element.style.setProperty("--fraction", fraction);
  return element;
}

export const renderScoreBar = (score) =>
  h("div.score", { title: `Score ${score}` }, formatProbability(score), renderBar(score));

/** Renders links to the previous and next pages. `buildPageRoute` takes a 1-based page number. */
export function renderPagination(page, pageSize, total, buildPageRoute) {
  if (page === 1 && total <= pageSize) return null;
  const renderLink = (label, targetPage, exists) =>
    h("a.button", exists ? { href: buildPageRoute(targetPage) } : {}, label);
  const range = `${formatNumber(Math.min(total, (page - 1) * pageSize + 1))}–${formatNumber(Math.min(total, page * pageSize))}`;
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    renderLink("Previous", Math.min(page - 1, Math.ceil(total / pageSize) || 1), page > 1),
    h("span.hint", `${range} of ${formatNumber(total)}`),
    renderLink("Next", page + 1, page * pageSize < total),
  );
}

export const parsePageNumber = (query) => Math.max(1, parseInt(query.get("page")) || 1);
