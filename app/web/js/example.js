// Example draft model: glycolysis and fermentation with BiGG ids. It cannot grow because enolase is missing.
const REACTIONS = [
  "GLCt: glc__D_e -> glc__D_c",
  "HEX1: glc__D_c + atp_c -> g6p_c + adp_c + h_c",
  "PGI: g6p_c <=> f6p_c",
  "PFK: f6p_c + atp_c -> fdp_c + adp_c + h_c",
  "FBA: fdp_c <=> dhap_c + g3p_c",
  "TPI: dhap_c <=> g3p_c",
  "GAPD: g3p_c + nad_c + pi_c <=> 13dpg_c + nadh_c + h_c",
  "PGK: 13dpg_c + adp_c <=> 3pg_c + atp_c",
  "PGM: 3pg_c <=> 2pg_c",
  "PYK: pep_c + adp_c + h_c -> pyr_c + atp_c",
  "LDH_D: pyr_c + nadh_c + h_c <=> lac__D_c + nad_c",
  "D_LACt2: lac__D_c + h_c <=> lac__D_e + h_e",
  "H2Ot: h2o_e <=> h2o_c",
  "EX_lac__D_e: lac__D_e ->",
  "EX_h_e: h_e <=>",
  "EX_h2o_e: h2o_e <=>",
  { equation: "EX_glc__D_e: glc__D_e <=>", bounds: [-10, 1000] },
  {
    equation: "BIOMASS: 5 pyr_c + 5 nadh_c + 40 atp_c + 40 h2o_c -> 5 nad_c + 40 adp_c + 40 pi_c + 30 h_c",
    objective: 1,
  },
];

export const EXAMPLE_DRAFT = { name: "Example: glycolysis with a gap", hyperedges: REACTIONS };

/** The candidate pool to use if the catalogue is not installed. */
export const EXAMPLE_POOL = {
  name: "Example pool",
  hyperedges: [
    "ENO: 2pg_c <=> pep_c + h2o_c",
    "FBP: fdp_c + h2o_c -> f6p_c + pi_c",
    "G3PD1: dhap_c + nadh_c + h_c <=> glyc3p_c + nad_c",
  ],
};
