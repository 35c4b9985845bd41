"""Access to cobra, pandas and XGI, which are optional, and conversion of exported files to `cobra.Model`."""

import io
import json
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from hyperfill.client.errors import HyperfillError

if TYPE_CHECKING:
    import cobra


def import_optional(package: str) -> Any:
    """Import `package`, or raise HyperfillError with installation advice."""
    try:
        return import_module(package)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        raise HyperfillError(f"This needs the {package} package. Install it with `pip install {package}`.") from None


def is_instance(value: object, package: str, *class_names: str) -> bool:
    """Return whether `value` is an instance of one of `class_names` in `package`, without importing it.

    If such an instance exists, `package` is already in `sys.modules`.
    """
    module = sys.modules.get(package)
    return isinstance(value, tuple(getattr(module, name) for name in class_names if hasattr(module, name)))


def read_cobra(document: bytes) -> cobra.Model:
    """Parse an SBML or COBRA JSON `document`."""
    readers = import_optional("cobra").io
    if document.lstrip().startswith(b"{"):
        return readers.model_from_dict(json.loads(document))
    return readers.read_sbml_model(io.StringIO(document.decode()))


def copy_with_additions(draft: cobra.Model, filled: bytes) -> cobra.Model:
    """Return a copy of `draft` plus the new reactions in the COBRA JSON `filled`.

    Copying preserves the solver, its settings and the groups, which the file does not contain.
    """
    document = json.loads(filled)
    reactions = [reaction for reaction in document["reactions"] if reaction["id"] not in draft.reactions]
    used_ids = {metabolite for reaction in reactions for metabolite in reaction["metabolites"]}
    metabolites = [metabolite for metabolite in document["metabolites"] if metabolite["id"] in used_ids]
    additions = import_optional("cobra").io.model_from_dict(
        {"reactions": reactions, "metabolites": metabolites, "genes": []}
    )
    model = draft.copy()
    model.add_reactions([reaction.copy() for reaction in additions.reactions])
    model.compartments = document.get("compartments", {}) | draft.compartments
    return model


def check_no_custom_constraints(draft: Any) -> None:
    """Raise HyperfillError if `draft` is a cobra.Model with solver constraints other than its mass balances."""
    if not is_instance(draft, "cobra", "Model"):
        return
    if names := [constraint.name for constraint in draft.constraints if constraint.name not in draft.metabolites]:
        raise HyperfillError(
            f"The draft has custom solver constraints ({', '.join(names[:3])}) that a fill does not support, so the "
            f"reported growth would be wrong. Fill a copy without them, and add them to the result.",
            code="unsupported_constraints",
        )
