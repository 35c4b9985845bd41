"""Loads the predictor that suits a model's target."""

from models.core.hypergraph import Hypergraph
from models.forecasting.predictor import ForecastPredictor
from models.model import Model
from models.prediction.context import PredictionContext
from models.prediction.predictor import Predictor
from models.prediction.suggestion import CandidateSource


def load_predictor(model: Model, hypergraph: Hypergraph) -> Predictor:
    """Return a predictor for `model`, which was trained on `hypergraph`."""
    if model.settings.target == "hyperedges":
        return Predictor(CandidateSource(PredictionContext(model, hypergraph)))
    return ForecastPredictor(model, hypergraph)
