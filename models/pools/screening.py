"""Detect pool entries that are pseudo-reactions or have unbalanced equations."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from models.chemistry.formulas import CARBON, CHARGE, HYDROGEN, tabulate_formulas
from models.chemistry.identifiers import MetaboliteIndex
from models.core.arrays import Bools, Floats, Ints
from models.core.hyperedges import Hyperedges
from models.core.hypergraph import Hypergraph
from models.core.nodes import Nodes

_TOLERANCE = 1e-3  # atoms; published coefficients are rounded
_MAINTENANCE_ID = re.compile(r"(?:R_)?(?:(?:ATPM|N?GAM)(?:_|$)|ATP.?maint)", re.IGNORECASE)
_MAINTENANCE_NAME = re.compile(r"(?:^|ATP.|associated.)maint", re.IGNORECASE)
_POLYMER = re.compile(r"(?:biomass|prot(?:ein)?s?|[dr]nas?|lipids?)(?![a-z])", re.IGNORECASE)
_MIN_FRACTIONS = 4  # non-integer coefficients that indicate a mixture
_MAX_MEMBERS = 19  # a larger reaction may be a pseudo-reaction
_REDUCED_COFACTORS = ("nadh", "nadph", "fadh2")
_ACYL_UNITS = ("accoa", "ppcoa", "malcoa", "malACP", "mmcoa__R", "mmcoa__S")

FormulaAndCharge = tuple[str | None, float | None]  # formula and charge


class BalanceFlags(NamedTuple):
    """The balance of each reaction. All three flags are false where formulae are missing or inexact."""

    balanced: Bools  # in every element
    loses_atoms: Bools  # other than hydrogen
    loses_electrons: Bools  # the hydrogen imbalance is not explained by a change of protonation


def find_pseudo_reactions(pool: Hypergraph, metabolites: MetaboliteIndex) -> Bools:
    """Mask maintenance reactions and the assembly of an organism's average protein, DNA, RNA, lipid or cofactor."""
    edges, is_pseudo = pool.internal_edges, pool.pseudo.copy()
    is_pseudo[[row for row, id in enumerate(pool.edge_ids or ()) if id and _MAINTENANCE_ID.match(id)]] = True
    names = [(row, name) for row, name in enumerate(pool.edge_names or ()) if name and "maint" in name.lower()]
    is_pseudo[[row for row, name in names if _MAINTENANCE_NAME.search(name)]] = True
    is_pseudo &= pool.pseudo | edges.two_sided
    amounts = np.abs(edges.coefficients)
    is_pseudo |= (edges.sizes > _MAX_MEMBERS) & (edges.count_entries((amounts != 1) & (amounts != 0)) >= _MIN_FRACTIONS)
    is_lumping = (edges.count_entries(edges.coefficients > 0) == 1) | (edges.count_entries(edges.coefficients < 0) == 1)
    for row in np.flatnonzero(_find_mixtures(edges)).tolist():
        ids = [
            pool.get_edge_id(row),
            *(metabolites.compounds[node] for node in edges.nodes[edges.get_entry_slice(row)]),
        ]
        is_pseudo[row] |= is_lumping[row] or any(map(_POLYMER.match, ids))
    return is_pseudo


def find_lumped_reactions(pool: Hypergraph, metabolites: MetaboliteIndex) -> Bools:
    """Mask the reactions, in BiGG's ids, that sum several enzymatic steps or average over one organism's lipids.

    One enzymatic step that adds or removes an acyl unit does not also turn over two redox cofactors, and one that
    condenses a malonyl unit turns over none.
    """
    edges = pool.internal_edges
    amounts = np.abs(edges.coefficients)

    def sum_amounts(compounds: tuple[str, ...]) -> Floats:
        return np.bincount(
            edges.entry_rows, amounts * np.isin(metabolites.compounds, compounds)[edges.nodes], len(edges)
        )

    is_named = np.array(["lump" in (name or "").lower() for name in pool.edge_names or [None] * len(edges)])
    reduced = sum_amounts(_REDUCED_COFACTORS)
    is_condensation = (sum_amounts(("malcoa", "malACP")) > 0) & (sum_amounts(("co2",)) > 0)
    is_cycle = (reduced >= np.where(is_condensation, 1, 2)) & (sum_amounts(_ACYL_UNITS) > 0)
    is_lumped: Bools = is_named | is_cycle | _find_mixtures(edges)
    return is_lumped


def _find_mixtures(edges: Hyperedges) -> Bools:
    doubled = 2 * edges.coefficients
    return edges.count_entries(np.abs(doubled - np.round(doubled)) > _TOLERANCE) >= _MIN_FRACTIONS


def _check_balance(edges: Hyperedges, chemistry: list[FormulaAndCharge], trusted: Bools) -> BalanceFlags:
    """Check each reaction. A formula with a placeholder such as R counts only if `trusted` and the
    placeholders cancel.
    """
    # Nodes with equal formula and charge share a table row, which makes the table several times smaller.
    row_by_chemistry: dict[FormulaAndCharge, int] = {}
    table_rows = np.zeros(len(chemistry), np.int32)
    for node in np.unique(edges.nodes).tolist():
        table_rows[node] = row_by_chemistry.setdefault(chemistry[node], len(row_by_chemistry))
    row_by_chemistry.setdefault((None, None), len(row_by_chemistry))
    placeholder_nodes = Nodes.from_ids([""] * len(row_by_chemistry))
    formulas, symbols = tabulate_formulas(
        replace(
            placeholder_nodes,
            formulas=[key[0] for key in row_by_chemistry],
            charges=[key[1] for key in row_by_chemistry],
        )
    )
    members = table_rows[edges.nodes]
    matrix = sp.csr_array((edges.coefficients, members, edges.offsets), (len(edges), len(row_by_chemistry)))
    net_change = matrix @ formulas.atoms
    is_imbalanced = np.abs(net_change) > _TOLERANCE

    def is_true_for_all_members(entries: Bools) -> Bools:
        all_marked: Bools = edges.count_entries(~entries) == 0
        return edges.directed & all_marked

    placeholders = ~formulas.atoms[formulas.exact].any(axis=0) & (np.arange(len(symbols)) >= CARBON)
    exact, known = formulas.exact[members], formulas.known[members]
    reliable = exact | (trusted[edges.nodes] & known)
    atoms_imbalanced = is_imbalanced[:, CARBON:].any(axis=1)
    electrons_imbalanced = is_imbalanced[:, HYDROGEN] & (
        np.abs(net_change[:, HYDROGEN] - net_change[:, CHARGE]) > _TOLERANCE
    )
    return BalanceFlags(
        is_true_for_all_members(known) & ~atoms_imbalanced & ~is_imbalanced[:, HYDROGEN],
        is_true_for_all_members(reliable) & atoms_imbalanced & ~is_imbalanced[:, placeholders].any(axis=1),
        is_true_for_all_members(exact & formulas.charged[members]) & electrons_imbalanced,
    )


def _find_half_reactions(pool: Hypergraph) -> Bools:
    """Mask `A -> B + 2 H+` where A and B have equal charges. It lacks an electron acceptor, whatever its formulae."""
    edges = pool.internal_edges
    is_proton = np.array([formula == "H" for formula in pool.nodes.formulas], bool)[edges.nodes]
    others = edges.filter_entries(~is_proton)
    charges = np.array(pool.nodes.charges, float)[others.nodes]
    charge_changes = np.bincount(others.entry_rows, others.coefficients * charges, len(edges))
    proton_changes = np.bincount(edges.entry_rows, edges.coefficients * is_proton, len(edges))
    is_half_reaction: Bools = (
        (others.sizes == 2) & others.two_sided & (charge_changes == 0) & (abs(proton_changes) >= 2)
    )
    return is_half_reaction


def classify_balance(draft_nodes: Nodes, new_nodes: Nodes, pool: Hypergraph, node_indices: Ints) -> tuple[Bools, Bools]:
    """Return masks of the pool entries that are certainly unbalanced, and certainly balanced.

    `node_indices` maps pool nodes into `draft_nodes` followed by `new_nodes`, whose formulae override the pool's. An
    entry that balances with the pool's own formulae is not marked unbalanced: the two then disagree about a compound.
    """
    formulas, charges = draft_nodes.formulas + new_nodes.formulas, draft_nodes.charges + new_nodes.charges
    preferred = [(formulas[index], charges[index]) for index in node_indices.tolist()]
    pool_chemistry = list(zip(pool.nodes.formulas, pool.nodes.charges, strict=True))
    merged = [
        draft_value if draft_value[0] else pool_value
        for draft_value, pool_value in zip(preferred, pool_chemistry, strict=True)
    ]
    trusted = (node_indices < len(draft_nodes)) & np.array([bool(formula) for formula, _ in preferred])
    balance = _check_balance(pool.internal_edges, merged, trusted)
    # Many files set every charge to 0, so electrons are counted only among nodes whose charges come from the draft.
    charged = any(draft_nodes.charges) & (pool.internal_edges.count_entries(~trusted[pool.internal_edges.nodes]) == 0)
    unbalanced = balance.loses_atoms | (balance.loses_electrons & charged)
    unbalanced[unbalanced] = ~_check_balance(
        pool.internal_edges.select_rows(unbalanced), pool_chemistry, trusted
    ).balanced
    unbalanced |= _find_half_reactions(pool)
    return unbalanced if pool.unbalanced is None else unbalanced | pool.unbalanced, balance.balanced
