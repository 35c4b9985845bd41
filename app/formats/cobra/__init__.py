"""COBRA models in JSON, YAML and MATLAB formats."""
