"""The methods by name. Settings are validated against it, and `GET /methods` serves it.

To add a method, create a package with `training.fit` and `scorer.load`, and add an entry to `METHODS`.
"""

from dataclasses import dataclass
from typing import Any, Literal

Target = Literal["hyperedges", "pairs", "future"]

TARGETS: dict[Target, str] = {
    "hyperedges": "Is this set a hyperedge?",
    "pairs": "Will these two nodes share a hyperedge?",
    "future": "Will these nodes share a hyperedge in the next period, anew or again?",
}


@dataclass(frozen=True)
class MethodSpec:
    name: str
    title: str
    description: str
    packages: dict[Target, str]  # package under `models` per supported target; the first is the default
    defaults: dict[str, Any]  # of the method-specific settings; None if no single value applies
    needs_direction: bool = False

    @property
    def settings(self) -> tuple[str, ...]:
        return tuple(self.defaults)

    @property
    def targets(self) -> list[Target]:
        return list(self.packages)

    def get_defaults(self, target: Target, recipe: str) -> dict[str, Any]:
        """Return the default of each method-specific setting that has an effect for `target`."""
        if self.packages[target] == "forecasting":  # logistic regression has no hyperparameters
            return {}
        return self.defaults | (_PAPER_DEFAULTS if recipe == "paper" and "recipe" in self.defaults else {})


_AUTO_DEFAULTS = {"hidden_size": 48, "epochs": None, "learning_rate": 0.01, "dropout": 0.15, "suggest_only": False}
_GCN_DEFAULTS = {
    "recipe": "tuned",
    "pooling": "maxmin",
    "hidden_size": 64,
    "epochs": 20,
    "learning_rate": 0.01,
    "dropout": 0.2,
}
_GAT_DEFAULTS = _GCN_DEFAULTS | {"heads": 4}
_PAPER_DEFAULTS = {"hidden_size": 512, "epochs": 50, "learning_rate": 1e-4, "dropout": 0.5}

METHODS = {
    method.name: method
    for method in (
        MethodSpec(
            "auto",
            "Automatic",
            "Learns from structure, chemistry, features and times, whichever the data has. It suits most data.",
            {"hyperedges": "auto", "pairs": "forecasting", "future": "forecasting"},
            _AUTO_DEFAULTS,
        ),
        MethodSpec(
            "ugcn",
            "UGCN",
            "Graph convolution on the clique expansion, without direction.",
            {"hyperedges": "gnn", "pairs": "gnn"},
            _GCN_DEFAULTS,
        ),
        MethodSpec(
            "ugat",
            "UGAT",
            "Graph attention on the clique expansion, without direction.",
            {"hyperedges": "gnn", "pairs": "gnn"},
            _GAT_DEFAULTS,
        ),
        MethodSpec(
            "dgcn",
            "DGCN",
            "Graph convolution that also learns which way a hyperedge runs.",
            {"hyperedges": "gnn"},
            _GCN_DEFAULTS,
            needs_direction=True,
        ),
        MethodSpec(
            "dgat",
            "DGAT",
            "Graph attention that also learns which way a hyperedge runs.",
            {"hyperedges": "gnn"},
            _GAT_DEFAULTS,
            needs_direction=True,
        ),
        MethodSpec(
            "hne",
            "HNE",
            "DeepWalk embeddings and a random forest. It predicts pairs only.",
            {"pairs": "hne"},
            {"hidden_size": 64},
        ),
    )
}
