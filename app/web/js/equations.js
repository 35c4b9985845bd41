// Equations in the service's canonical form: `2 a + b -> c`, or with `<=>` if reversible.

const ARROW = / ?(?<!\S)(->|<=>)(?!\S) ?/;
const COEFFICIENT = /^(\d[\d.]*(?:e[+-]\d+)?) (.+)$/s;

export const formatEquation = (equation) => equation.replace(/ ->(?= |$)/, " →").replace(/ <=>(?= |$)/, " ⇌");

/**
 * Returns `{ tail, head, isReversible }`, where a side is a list of `{ id, coefficient }`, or null if `equation` has no
 * arrow. A term in `nodeIds` is never split, since an id may start with a number.
 */
export function parseEquation(equation, nodeIds = []) {
  const [tail, arrow, head] = equation?.split(ARROW) ?? [];
  if (!arrow) return null;
  function parseTerm(term) {
    const [, coefficient = null, id = term] = (!nodeIds.includes(term) && term.match(COEFFICIENT)) || [];
    return { id, coefficient };
  }
  const parseSide = (side) => side.split(" + ").filter(Boolean).map(parseTerm);
  return { tail: parseSide(tail), head: parseSide(head), isReversible: arrow === "<=>" };
}

/** Returns whether two parsed equations are irreversible and have opposite directions. */
export function areOpposite(first, second) {
  if (!first || !second || first.isReversible || second.isReversible) return false;
  const countShared = (side, otherSide) => side.filter(({ id }) => otherSide.some((term) => term.id === id)).length;
  return (
    countShared(first.tail, second.head) + countShared(first.head, second.tail) >
    countShared(first.tail, second.tail) + countShared(first.head, second.head)
  );
}
