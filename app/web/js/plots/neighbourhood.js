// Bipartite diagram in three columns: the candidate, the nodes, and the closest stored hyperedges.

import { svg } from "../dom.js";
import { createResponsivePlot, renderLegend } from "./charts.js";

const ROW_HEIGHT = 27;
const BOX_HEIGHT = 22;
const CHARACTER_WIDTH_PIXELS = 6.7;
const MAX_MEMBERS = 14;
const MAX_NON_MEMBERS = 8;

/** `reaction` is the candidate's parsed equation, or null if it is undirected. */
export function renderNeighbourhood(members, reaction, closest, names) {
  const memberSet = new Set(members);
  const [reactants, products] = [reaction?.tail, reaction?.head].map((side) => new Set(side?.map(({ id }) => id)));
  const shared = new Set(closest.flatMap((edge) => edge.shared));
  const visibleMembers = members
    .toSorted((a, b) => shared.has(b) - shared.has(a))
    .slice(0, MAX_MEMBERS)
    .sort((a, b) => products.has(a) - products.has(b));
  const nonMembers = [...new Set(closest.flatMap((edge) => edge.nodes))].filter((node) => !memberSet.has(node));
  const rows = [...visibleMembers, ...nonMembers.slice(0, MAX_NON_MEMBERS)];
  const omittedCount = members.length + nonMembers.length - rows.length;
  const height = Math.max(rows.length + (omittedCount > 0), closest.length * 1.3) * ROW_HEIGHT + 12;
  const getRowY = (index) => (index + 0.5) * ROW_HEIGHT + (index < visibleMembers.length ? 2 : 10);
  const description = `The candidate shares nodes with ${closest.map(({ id }) => id).join(", ")}.`;

  function renderPlot(width) {
    const [sideWidth, middleWidth] = [Math.max(72, width * 0.15), Math.min(300, width * 0.4 - 20)];
    const [left, right] = [(width - middleWidth) / 2, (width + middleWidth) / 2];
    const centreY = (getRowY(0) + getRowY(visibleMembers.length - 1)) / 2;

    function renderCandidateLink(node, index) {
      const y = getRowY(index);
      // A reversible reaction both produces and consumes each member.
      const isProduced = products.has(node) || reaction?.isReversible;
      const isConsumed = reactants.has(node) || reaction?.isReversible;
      return [
        renderCurve(sideWidth, centreY, left, y),
        isProduced && svg("path.arrow", { d: `M${left} ${y}l-8 -4v8z` }),
        isConsumed && svg("path.arrow", { d: `M${left - 18} ${y}l8 -4v8z` }),
      ];
    }

    function renderStoredEdge(edge, edgeIndex) {
      const y = (height * (edgeIndex + 0.5)) / closest.length;
      const edgeNodes = new Set(edge.nodes);
      const renderLink = (node, index) =>
        edgeNodes.has(node) && renderCurve(right, getRowY(index), width - sideWidth, y, memberSet.has(node));
      return svg(
        "g.stored",
        rows.map(renderLink),
        renderBox("edge", width - sideWidth, y, sideWidth - 1, edge.id, edge.equation ?? edge.id),
      );
    }

    function renderNode(id, index) {
      const name = names.get(id);
      const maxNameLength = getMaxCharacters(middleWidth) - id.length - " · ".length;
      const label = name && name !== id && maxNameLength > 5 ? `${truncateText(name, maxNameLength)} · ${id}` : id;
      return renderBox(
        memberSet.has(id) ? "member" : "other",
        left,
        getRowY(index),
        middleWidth,
        label,
        name ? `${name} (${id})` : id,
      );
    }

    return svg(
      "svg.neighbourhood",
      { width, height, role: "img", "aria-label": description },
      svg(
        "g.candidate",
        visibleMembers.map(renderCandidateLink),
        renderBox("edge", 1, centreY, sideWidth - 1, "Candidate"),
      ),
      closest.map(renderStoredEdge),
      rows.map(renderNode),
      omittedCount > 0 && svg("text.middle", { x: width / 2, y: getRowY(rows.length) }, `and ${omittedCount} more`),
    );
  }

  const legendItems = [
    { styleClass: "first", name: "The candidate" },
    { styleClass: "shared", name: "Shared with it" },
    { styleClass: "faint", name: "Not shared" },
  ];
  return [createResponsivePlot(renderPlot), renderLegend(legendItems)];
}

function renderCurve(x1, y1, x2, y2, isShared = true) {
  const midpointX = (x1 + x2) / 2;
  return svg(isShared ? "path.link" : "path.link.faint", {
    d: `M${x1} ${y1}C${midpointX} ${y1} ${midpointX} ${y2} ${x2} ${y2}`,
  });
}

const getMaxCharacters = (width) => Math.floor((width - 8) / CHARACTER_WIDTH_PIXELS);
const truncateText = (text, maxLength) => (text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text);

function renderBox(styleClass, x, y, width, label, tooltip) {
  return svg(
    `g.box.${styleClass}`,
    tooltip && svg("title", tooltip),
    svg("rect", {
      x,
      y: y - BOX_HEIGHT / 2,
      width,
      height: BOX_HEIGHT,
      rx: styleClass === "edge" ? 5 : BOX_HEIGHT / 2,
    }),
    svg("text.middle", { x: x + width / 2, y }, truncateText(label, getMaxCharacters(width))),
  );
}
