"""Look up stored resources by name or id."""

from collections.abc import Callable, Sequence

from hyperfill.client.errors import HyperfillError
from hyperfill.client.resource import StoredResource

_MAX_CHOICES_SHOWN = 5


def find_resource[Resource: StoredResource](
    name: str, resource_type: str, *fetchers: Callable[[], Sequence[Resource]], exact: bool = False
) -> Resource:
    """Find a resource by id or name, or by a prefix of either. A duplicated name resolves to the newest resource.

    Args:
        name: The id, name or prefix.
        resource_type: What is searched for, as named in the error message.
        *fetchers: Functions that list resources. A full match in an earlier list takes precedence.
        exact: Accept only a full id or a full, unique name.
    """
    seen: list[Resource] = []
    matches: list[Resource] = []
    for fetch_resources in fetchers:
        seen += fetch_resources()
        matches = [resource for resource in seen if resource.id == name] or [
            resource for resource in seen if resource.name == name
        ]
        if matches:
            break
    if not matches and name and not exact:
        matches = [resource for resource in seen if resource.id.startswith(name) or resource.label.startswith(name)]
    if not matches:
        raise HyperfillError(f"No {resource_type} is named {name!r}.")
    if len(matches) > 1 and (exact or len({resource.label for resource in matches}) > 1):
        choices = ", ".join(
            f"{resource.id} ({resource.name or resource.kind})" for resource in matches[:_MAX_CHOICES_SHOWN]
        )
        raise HyperfillError(
            f"Name {name!r} is ambiguous: it matches {len(matches)} resources. Pass one of these ids: {choices}."
        )
    return matches[0]
