"""Gap-filling of metabolic models: linear programs, checks and the report."""
