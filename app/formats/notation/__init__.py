"""Text notations used in metabolic models: equations, gene rules, ids and cross-references."""
