// User-facing labels for the API's options.

import { TIME_UNITS } from "../times.js";

const FORMATS = "json hif sbml cobra equations table lines ris medline wos bibtex hyperedge_index".split(" ");

/** Maps each option name to `[label, hint, values]`. `hint` and the list of allowed `values` are optional. */
export const READ_OPTIONS = {
  node_column: ["Column of members", "The people or things that you want predictions about."],
  hyperedge_column: ["Column that groups them", "Rows with the same value here form one group."],
  equation_column: ["Column of equations"],
  time_column: ["Column of dates", "Or none"],
  time_unit: ["Unit of numeric times", "The unix_ units count from 1970, and are shown as dates.", TIME_UNITS],
  type_column: ["Column of the members' types"],
  typed: ["Each column of members is a type", "true or false"],
  day_first: ["Dates have the day first", "true or false"],
  sheet: ["Sheet"],
  format: ["Format", null, FORMATS],
  encoding: ["Text encoding", "Such as cp1250 or shift_jis"],
  delimiter: ["Between cells", "A character, tab or space"],
  separator: ["Between members in one cell", "Any text, space or none"],
  header: ["First row holds column names", "true or false"],
  header_row: ["Row of column names", "Counted from 1"],
  single_nodes: ["Allow groups of only one member", "true or false"],
  pseudo: ["Keep out of training", "Ids, with commas between them"],
  not_pseudo: ["Not biomass", "Ids of reactions that were taken for biomass"],
  node_table: ["Table of node attributes", "Names, formulae or features, in a second file"],
};

/** Labels and hints for files of media or growth results. */
export const CONDITION_OPTIONS = {
  name: ["Media to use", "From a file of several: their names with commas between them, or all"],
  base: ["Medium of the tests", "For growth results, such as M9"],
  element: ["What the tested compounds supply", "C, N, S or P"],
  replaces: ["Compounds that they replace", "Ids with commas between them, or none"],
  media: ["File of the media that the table names"],
};

/** Labels and hints for the settings of a fill. */
export const FILL_OPTIONS = {
  objective: ["Biomass reaction", "Its id, in place of the file's objective"],
  min_growth: ["Minimum growth rate", "The rate that counts as growth"],
  secretes: ["It must secrete", "Ids of compounds, with commas between them"],
  forbid: ["Never add", "Ids of reactions, with commas between them"],
  time_limit: ["Time limit", "In seconds. The fill then returns its best result so far."],
  weights: ["Your own evidence", "A table of reactions and numbers, such as homology scores."],
};

/** Labels for the training settings. */
export const SETTING_LABELS = {
  method: "Method",
  recipe: "Recipe",
  pooling: "Pooling",
  horizon: "Forecast horizon",
  seed: "Seed",
  epochs: "Epochs",
  hidden_size: "Hidden size",
  heads: "Attention heads",
  learning_rate: "Learning rate",
  dropout: "Dropout",
  split_seed: "Seed of the split",
  test_share: "Fraction to hold out",
  cut_off: "Hold out all after",
};

export const FILE_OPTIONS = ["node_table", "media"];

/** The options that determine a file's columns. */
export const LAYOUT_OPTIONS = ["sheet", "format", "encoding", "delimiter", "header", "header_row"];

/** Replaces the backquoted option names in a service `message` with their labels. */
export const replaceOptionNames = (message, options = READ_OPTIONS) =>
  Object.entries(options).reduce((text, [name, [label]]) => text.replaceAll(`\`${name}\``, `“${label}”`), message);
