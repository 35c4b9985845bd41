"""One module per prediction task of `models.predictor.Predictor`."""
