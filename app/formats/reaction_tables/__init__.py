"""Tables with a row for each reaction: supplements, RAVEN's workbooks, and the ModelSEED database."""
