"""Patterns for the arrows of reaction equations. The service's parser uses them too."""

import re

REVERSIBLE_ARROWS, FORWARD_ARROWS, BACKWARD_ARROWS = "⇌⇋⇄⇆↔⟷⇔⟺", "→⟶⇒⟹➔➝", "←⟵⇐⟸"
_DASHES = "[-=–—−]{1,4}"  # word processors turn hyphens into dashes
ARROW = re.compile(
    rf"<\?>|<{_DASHES}>?|{_DASHES}>|[{REVERSIBLE_ARROWS}{FORWARD_ARROWS}{BACKWARD_ARROWS}]|(?<!\S)==?(?!\S)"
)
