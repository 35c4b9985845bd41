"""What all methods share: the dataset, splits, negative sampling, metrics, calibration and evaluation."""
