"""Recognise energy carriers, oxygen and light among the metabolites."""

import re
from typing import NamedTuple

import numpy as np

from models.chemistry.identifiers import CYTOSOL, EXTERNAL, MetaboliteIndex, normalise_compound_id
from models.core.arrays import Bools

# BiGG id -> ModelSEED and KEGG ids.
_COMPOUNDS = {
    "h": ("cpd00067", "C00080"),
    "h2o": ("cpd00001", "C00001"),
    "pi": ("cpd00009", "C00009"),
    "atp": ("cpd00002", "C00002"),
    "adp": ("cpd00008", "C00008"),
    "ctp": ("cpd00052", "C00063"),
    "cdp": ("cpd00096", "C00112"),
    "gtp": ("cpd00038", "C00044"),
    "gdp": ("cpd00031", "C00035"),
    "utp": ("cpd00062", "C00075"),
    "udp": ("cpd00014", "C00015"),
    "itp": ("cpd00068", "C00081"),
    "idp": ("cpd00090", "C00104"),
    "nadh": ("cpd00004", "C00004"),
    "nad": ("cpd00003", "C00003"),
    "nadph": ("cpd00005", "C00005"),
    "nadp": ("cpd00006", "C00006"),
    "fadh2": ("cpd00982", "C01352"),
    "fad": ("cpd00015", "C00016"),
    "fmnh2": ("cpd01270", "C01847"),
    "fmn": ("cpd00050", "C00061"),
    "q8h2": ("cpd15561",),
    "q8": ("cpd15560", "C17569"),
    "mql8": ("cpd15499",),
    "mqn8": ("cpd15500",),
    "2dmmql8": ("cpd15353",),
    "2dmmq8": ("cpd15352",),
    "accoa": ("cpd00022", "C00024"),
    "ac": ("cpd00029", "C00033"),
    "coa": ("cpd00010", "C00010"),
    "glu__L": ("cpd00023", "C00025"),
    "akg": ("cpd00024", "C00026"),
    "nh4": ("cpd00013", "C01342", "C00014"),
}
_REDOX_PAIRS = {"nadh": ("nad", 1), "nadph": ("nadp", 1), "fadh2": ("fad", 2), "fmnh2": ("fmn", 2)}
_REDOX_PAIRS |= {"q8h2": ("q8", 2), "mql8": ("mqn8", 2), "2dmmql8": ("2dmmq8", 2)}
_DISSIPATIONS: dict[str, dict[str, int]] = {
    **{f"{base}tp": {f"{base}tp": -1, "h2o": -1, f"{base}dp": 1, "pi": 1, "h": 1} for base in "acgui"},
    **{reduced: {reduced: -1, oxidised: 1, "h": protons} for reduced, (oxidised, protons) in _REDOX_PAIRS.items()},
    "accoa": {"accoa": -1, "h2o": -1, "ac": 1, "coa": 1, "h": 1},
    "glu__L": {"glu__L": -1, "h2o": -1, "akg": 1, "nh4": 1, "h": 2},
}
_OPTIONAL_COMPOUNDS = ("h", "h2o")
_PERIPLASM = "p"
_SUBSTRATE_CARRIERS = ("accoa", "glu__L")  # carriers that are also the main substrate of many reactions
_OXYGEN_IDS = frozenset(("o2", "o2s", "h2o2", "cpd00007", "cpd00532", "cpd00025", "C00007", "C00704", "C00027"))
_OXYGEN_FORMULAS = ("O2", "H2O2")
_HYDROGEN_IDS = ("h2", "cpd11640", "C00282")
_LIGHT_ID = re.compile(r"photon.*|hn|hnu|cpd11632|C00205")


class Dissipation(NamedTuple):
    carrier: int  # node index of the charged carrier
    stoichiometry: dict[int, float]
    name: str  # the carrier's BiGG id

    @property
    def is_nucleotide(self) -> bool:
        return self.name.endswith("tp")

    @property
    def is_cofactor(self) -> bool:
        return self.name not in _SUBSTRATE_CARRIERS


def build_dissipations(draft: MetaboliteIndex, with_pool: MetaboliteIndex) -> list[Dissipation]:
    """Return a dissipation per carrier and draft compartment, and one for the periplasmic proton gradient."""
    results = []
    protons = {}
    for compartment, location in dict(zip(draft.compartments, draft.locations, strict=True)).items():
        if location == EXTERNAL:
            continue
        nodes = {
            name: _find_metabolite(draft, with_pool, compartment, location, (name, *ids))
            for name, ids in _COMPOUNDS.items()
        }
        protons[location] = nodes["h"]
        for carrier, reaction in _DISSIPATIONS.items():
            if all(nodes[name] is not None or name in _OPTIONAL_COMPOUNDS for name in reaction):
                stoichiometry = {
                    node: float(amount) for name, amount in reaction.items() if (node := nodes[name]) is not None
                }
                results.append(Dissipation(next(iter(stoichiometry)), stoichiometry, carrier))
    outside, inside = protons.get(_PERIPLASM), protons.get(CYTOSOL)
    if outside is not None and inside is not None:
        results.append(Dissipation(outside, {outside: -1.0, inside: 1.0}, "h"))
    return results


def _find_metabolite(
    draft: MetaboliteIndex,
    with_pool: MetaboliteIndex,
    compartment: str | None,
    location: str | None,
    ids: tuple[str, ...],
) -> int | None:
    """Find a metabolite in the draft by id or annotation, or else in the pool by id."""
    if (node := draft.find_in_compartment(compartment, *ids)) is not None:
        return node
    return next((node for id in ids for node in with_pool.find_by_id(normalise_compound_id(id), location)), None)


def mask_oxygen(metabolites: MetaboliteIndex) -> Bools:
    """Return a mask of the nodes that are O2, superoxide or hydrogen peroxide."""
    rows = zip(metabolites.compounds, metabolites.nodes.formulas, strict=True)
    return np.array([compound in _OXYGEN_IDS or formula in _OXYGEN_FORMULAS for compound, formula in rows], bool)


def mask_light(metabolites: MetaboliteIndex) -> Bools:
    return np.array([bool(_LIGHT_ID.fullmatch(compound)) for compound in metabolites.compounds], bool)


def mask_massless(metabolites: MetaboliteIndex) -> Bools:
    """Return a mask of the nodes that have no atom other than hydrogen."""
    rows = zip(metabolites.compounds, metabolites.nodes.formulas, strict=True)
    is_hydrogen = np.array([compound in _HYDROGEN_IDS or formula == "H2" for compound, formula in rows], bool)
    is_massless: Bools = metabolites.protons | is_hydrogen | mask_light(metabolites)
    return is_massless


def list_cofactor_nodes(dissipations: list[Dissipation]) -> list[int]:
    """Return the nodes of the nucleotide and redox pairs in `dissipations`."""
    return [node for item in dissipations if item.is_cofactor for node in item.stoichiometry]
