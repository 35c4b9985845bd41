"""The fingerprints of many nodes as flat arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from models.chemistry.compound_table import load_compound_table
from models.chemistry.molecules import LEVEL_SHIFT, Fingerprint, compute_fingerprint
from models.chemistry.resolver import Compound
from models.core.arrays import Bools, Ints, compute_offsets

_EMPTY = Fingerprint(np.empty(0, np.int32), np.empty(0, np.int16))
_FOLDED_LEVELS = (1, 3)  # radius 0 to 2, without chirality


class NodeFingerprints(NamedTuple):
    """Node n has the entries `offsets[n]:offsets[n + 1]` of `keys` and `counts`. See `Fingerprint`."""

    offsets: Ints
    keys: Ints
    counts: Ints
    has_structure: Bools  # the proton has a structure, but no entries

    @classmethod
    def from_list(cls, fingerprints: Sequence[Fingerprint | None]) -> NodeFingerprints:
        keys, counts = zip(_EMPTY, *(fingerprint or _EMPTY for fingerprint in fingerprints), strict=True)
        return cls(
            compute_offsets(np.fromiter(map(len, keys[1:]), np.int64)),
            np.concatenate(keys),
            np.concatenate(counts),
            np.array([fingerprint is not None for fingerprint in fingerprints], bool),
        )

    def fold_to_width(self, width: int) -> sp.csr_array:
        """Return float32 [nodes, width]: Morgan counts hashed into `width` columns, as log(1 + count)."""
        nodes = np.repeat(np.arange(len(self.has_structure)), np.diff(self.offsets))
        levels = self.keys >> LEVEL_SHIFT
        kept = (levels >= _FOLDED_LEVELS[0]) & (levels <= _FOLDED_LEVELS[1])
        entries = self.counts[kept].astype(np.float32), (nodes[kept], self.keys[kept] % width)
        return sp.csr_array(entries, shape=(len(self.has_structure), width)).log1p()


def get_compound_fingerprint(compound: Compound | None) -> Fingerprint | None:
    """Read the fingerprint from the compound table, or compute it with RDKit. None without a structure."""
    if compound is None or compound.smiles is None:
        return None
    if compound.row >= 0:
        return load_compound_table().get_fingerprint(compound.row)
    return compute_fingerprint(compound.smiles)
