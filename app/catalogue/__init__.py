"""The built-in catalogue, for users who have only a draft: BiGG's reactions, curated models and named media."""

from app.catalogue.bigg import (
    CATALOGUE,
    NamedMedium,
    build_caches,
    get_medium,
    list_reference_names,
    load_media,
    load_organisms,
    load_pool,
    load_references,
)
from app.catalogue.files import CATALOGUE_NAME, INSTALL_COMMAND, LICENCE_TERMS, CatalogueMissingError, is_installed

__all__ = [
    "CATALOGUE",
    "CATALOGUE_NAME",
    "INSTALL_COMMAND",
    "LICENCE_TERMS",
    "CatalogueMissingError",
    "NamedMedium",
    "build_caches",
    "get_medium",
    "is_installed",
    "list_reference_names",
    "load_media",
    "load_organisms",
    "load_pool",
    "load_references",
]
