"""Rename the new metabolites of a pool to follow the draft's id conventions."""

from collections import Counter
from dataclasses import replace

import numpy as np

from models.chemistry.id_normalisation import generate_id_variants
from models.chemistry.identifiers import BIGG, SEED, SEED_ID, MetaboliteIndex
from models.core.arrays import Bools, Ints
from models.core.nodes import Nodes


class IdStyle:
    """A model's id format for a compound in a compartment: `atp_c`, `atp[c]`, `M_atp_c` or `cpd00002_c0`."""

    def __init__(self, model: MetaboliteIndex) -> None:
        suffixed = [node for node, suffix in enumerate(model.suffixes) if suffix]
        location_counts = Counter(zip(model.locations, model.suffixes, model.compartments, strict=True))
        self._by_location = {
            location: (suffix, compartment)
            for (location, suffix, compartment), _ in reversed(location_counts.most_common())
        }
        last_char_counts = Counter(model.nodes.ids[node][-1] for node in suffixed)
        last_char = max(last_char_counts, key=last_char_counts.__getitem__, default="")
        self._pattern = {"]": "{}[{}]", ")": "{}({})"}.get(last_char, "{}_{}")
        self._prefix = "M_" if 2 * sum(node.startswith("M_") for node in model.nodes.ids) > len(model.nodes) else ""
        cytosol_suffix = self._by_location.get("c", ("", ""))[0] or ""
        self._compartment_index = cytosol_suffix[1:]  # the 0 of `c0`
        self.has_locations = any(model.locations)
        self.has_suffixes = bool(suffixed)

    def get_compartment(self, location: str) -> str:
        return self._by_location.get(location, (None, None))[1] or location + self._compartment_index

    def format_id(self, compound: str, location: str) -> str:
        suffix = self._by_location.get(location, (None, None))[0] or location + self._compartment_index
        return self._prefix + self._pattern.format(compound, suffix)


def rename_new_nodes(draft: MetaboliteIndex, pool: MetaboliteIndex, node_indices: Ints, is_new: Bools) -> Nodes:
    """Return the pool's nodes where `is_new`, in order, with ids in the draft's format.

    `node_indices` has the draft index of each pool node, or -1. A compound that the draft has in another compartment
    takes its id, formula and charge from there.
    """
    rows = np.flatnonzero(is_new).tolist()
    nodes, style = pool.nodes.select_rows(rows), IdStyle(draft)
    if not style.has_locations:
        return nodes
    draft_node_by_compound = {
        pool.compounds[node]: int(node_indices[node]) for node in np.flatnonzero(node_indices >= 0).tolist()
    }
    draft_node_by_compound |= {
        compound: draft_node for draft_node, compound in enumerate(draft.compounds) if style.has_suffixes
    }
    translations = _translate_compounds(draft, pool, draft_node_by_compound)
    used_ids = {*draft.nodes.ids, *nodes.ids}
    annotations = nodes.annotations or [None] * len(nodes)
    for new_index, node in enumerate(rows):
        compound, location = pool.compounds[node], pool.locations[node]
        if not location:
            continue
        nodes.compartments[new_index] = style.get_compartment(location)
        matched_node = draft_node_by_compound.get(compound)
        if matched_node is not None and draft.nodes.formulas[matched_node]:
            nodes.formulas[new_index], nodes.charges[new_index] = (
                draft.nodes.formulas[matched_node],
                draft.nodes.charges[matched_node],
            )
        for name in (translations.get(compound), compound) if style.has_suffixes else ():
            id = name and style.format_id(name, location)
            if id == nodes.ids[new_index]:
                break
            if id and id not in used_ids:
                used_ids.add(id)
                nodes.aliases.update(dict.fromkeys([*generate_id_variants(id), nodes.ids[new_index]], new_index))
                nodes.ids[new_index] = id
                if name != compound and SEED_ID.fullmatch(compound):
                    annotations[new_index] = {SEED: [compound]} | (annotations[new_index] or {})
                elif name != compound and draft.uses_seed:
                    annotations[new_index] = {BIGG: [compound]} | (annotations[new_index] or {})
                break
    aliases = {alias: new_index for alias, new_index in nodes.aliases.items() if alias != nodes.ids[new_index]}
    return replace(nodes, aliases=aliases, annotations=annotations if any(annotations) else None)


def get_new_compartment_names(draft: MetaboliteIndex, pool: MetaboliteIndex) -> dict[str, str]:
    """Return the pool's names for compartments that the draft lacks, keyed by the ids of `rename_new_nodes`."""
    style, draft_locations = IdStyle(draft), set(draft.locations)
    return {
        style.get_compartment(location) if style.has_locations else compartment: pool.compartment_names[compartment]
        for compartment, location in dict(zip(pool.compartments, pool.locations, strict=True)).items()
        if compartment and location and location not in draft_locations and compartment in pool.compartment_names
    }


def _translate_compounds(
    draft: MetaboliteIndex, pool: MetaboliteIndex, draft_node_by_compound: dict[str, int]
) -> dict[str, str]:
    """Map pool compounds to draft ids: by matched node, or else by a unique cross-reference in the draft's scheme."""
    translations = {}
    if pool.nodes.annotations and pool.uses_seed != draft.uses_seed:
        scheme = SEED if draft.uses_seed else BIGG
        for compound, annotations in zip(pool.compounds, pool.nodes.annotations, strict=True):
            if annotations and len(ids := annotations.get(scheme, [])) == 1 and compound not in draft_node_by_compound:
                translations[compound] = ids[0]
        id_counts = Counter([*translations.values(), *set(draft.compounds)])
        translations = {compound: id for compound, id in translations.items() if id_counts[id] == 1}
    return translations | {
        compound: draft.compounds[matched_node] for compound, matched_node in draft_node_by_compound.items()
    }
