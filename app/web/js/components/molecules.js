// Drawings of a reaction's molecules.

import { getBlob } from "../api.js";
import { h, intersperse } from "../dom.js";
import { parseEquation } from "../equations.js";

const drawingUrls = new Map(); // by SMILES

/** Resolves to an object URL, since an image element cannot send the Authorization header. */
async function fetchDrawingUrl(smiles) {
  if (!drawingUrls.has(smiles))
    drawingUrls.set(smiles, URL.createObjectURL(await getBlob("molecules/drawing", { smiles })));
  return drawingUrls.get(smiles);
}

function renderMolecule({ id, coefficient }, smiles, name) {
  const frame = h("div.drawing");
  const showText = (text) => frame.append(h("span", text));
  if (smiles)
    fetchDrawingUrl(smiles).then(
      (src) => frame.append(h("img", { src, alt: `Structure of ${name ?? id}`, title: smiles })),
      () => showText("No drawing"),
    );
  else showText("No structure");
  const caption = h(
    "figcaption",
    coefficient && h("strong", `${coefficient} × `),
    name && name !== id && `${name} `,
    h("code.hint", id),
  );
  return h("figure.molecule", frame, caption);
}

/**
 * Draws `equation` with the `smiles` and `names` of `evidence`. If `equation` is undefined, draws the evidence's nodes.
 * Returns null if no member has a structure.
 */
export function renderMolecules(equation, evidence) {
  const [smiles, names] = [evidence.smiles, evidence.names].map((values) => new Map(Object.entries(values ?? {})));
  const reaction = parseEquation(equation, evidence.nodes);
  const sides = reaction ? [reaction.tail, reaction.head] : [evidence.nodes.map((id) => ({ id }))];
  if (!sides.flat().some(({ id }) => smiles.has(id))) return null;
  const renderSide = (terms) =>
    terms.map((term, index) => [
      reaction && index > 0 && h("span.operator", "+"),
      renderMolecule(term, smiles.get(term.id), names.get(term.id)),
    ]);
  const arrow = h("span.operator.arrow", reaction?.isReversible ? "⇌" : "→");
  return h("div.molecules", intersperse(sides.map(renderSide), arrow));
}
