// Formatting of numbers and names, and the dataset's terminology for nodes and hyperedges.

export const formatNumber = (number) => number.toLocaleString("en", { maximumFractionDigits: 1 });
const pluralise = (noun) => noun.replace(/(?<=[^aeiou])y$/, "ie").replace(/(s|x|sh|ch)$/, "$1e") + "s";
export const formatCount = (number, noun) => `${formatNumber(number)} ${number === 1 ? noun : pluralise(noun)}`;
export const addArticle = (noun) => `${/^[aeio]/i.test(noun) ? "an" : "a"} ${noun}`;
export const formatGrowthRate = (growth) => (Math.abs(growth) < 1e-6 ? "0" : String(Number(growth.toPrecision(3))));
export const capitalise = (text) => text[0].toUpperCase() + text.slice(1);
export const formatDateTime = (time) =>
  new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

/** Formats to three decimal places, without rounding to 0 or 1. */
export function formatProbability(value) {
  if (value > 0.999) return ">0.999";
  return value < 0.001 ? "<0.001" : value.toFixed(3);
}

export function formatPercent(fraction) {
  if (fraction > 0.99 && fraction < 1) return ">99%";
  return fraction < 0.01 && fraction > 0 ? "<1%" : `${Math.round(100 * fraction)}%`;
}

export function formatDuration(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  return seconds < 60 ? `${seconds} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

export const getHypergraphName = (hypergraph) => hypergraph.name ?? "Untitled";

const BIBLIOGRAPHY_FORMATS = ["ris", "medline", "wos", "bibtex", "scopus", "pubmed", "openalex"];
const NOUN_OVERRIDES = new Map([
  ["isbn", "book"],
  ["doi", "paper"],
  ["people", "person"],
]);

/** Returns the display nouns `node` and `edge` and their plurals. For a table, they derive from the column names. */
export function getTerminology(hypergraph) {
  const { format, columns } = hypergraph.report;
  let [node, edge] = [extractNoun(columns.node) ?? "node", extractNoun(columns.hyperedge) ?? "hyperedge"];
  if (BIBLIOGRAPHY_FORMATS.includes(format)) [node, edge] = ["author", "paper"];
  if (hypergraph.directed) [node, edge] = [hypergraph.metabolic ? "metabolite" : "node", "reaction"];
  return { node, edge, nodes: pluralise(node), edges: pluralise(edge) };
}

/** Returns "reader" for `Reader_ID` or `Readers`, or undefined if `columnName` is not a usable noun. */
function extractNoun(columnName = "") {
  const spaced = columnName.replace(/(?<=[a-z])(?=[A-Z])|[_-]/g, " ").toLowerCase();
  const [, word] = spaced.match(/^([a-z]{3,15}(?: [a-z]{3,15})??)(?: (?:ids?|no\.?|number|names?|code))?$/) ?? [];
  if (!word || ["who", "what", "name", "from", "number"].includes(word)) return undefined;
  return NOUN_OVERRIDES.get(word) ?? word.replace(/ies$/, "y").replace(/(?<=ss|x|sh|ch)es$|(?<![siu])s$/, "");
}

/** Replaces "node", "hyperedge" and "hypergraph" in a service message with display nouns, except in quoted text. */
export function applyTerminology(sentence, terminology) {
  function replaceTerm(match, article, term, pluralSuffix) {
    if (!term) return match;
    const noun = { node: terminology.node, hyperedge: terminology.edge, hypergraph: "network" }[term.toLowerCase()];
    const phrase = pluralSuffix ? pluralise(noun) : article ? addArticle(noun) : noun;
    return /^[A-Z]/.test(match) ? capitalise(phrase) : phrase;
  }
  return sentence.replace(/(?<!\w)(?:'[^']*'|"[^"]*"|`[^`]*`)|\b(a )?(node|hyperedge|hypergraph)(s)?\b/gi, replaceTerm);
}

export const formatSigned = (number) => `${number < 0 ? "−" : "+"}${formatNumber(Math.abs(number))}`;
export const formatGibbsEnergy = ({ value, uncertainty }) =>
  `ΔG′ ${formatSigned(value)} ± ${formatNumber(uncertainty)} kJ/mol`;

export const getScoreCaveat = ({ directed }) =>
  directed
    ? "A score is no proof of function. It says how well a reaction fits this network: look for genes, " +
      "literature or growth data before you rely on one."
    : "A score is no proof. It says how well a candidate fits the patterns in this data.";
