"""Maps training settings to the package that implements the method."""

from importlib import import_module
from typing import NamedTuple, cast

from models.learning.methods import METHODS
from models.learning.scorer import FitFunction, LoadFunction, RefitFunction
from models.learning.settings import TrainingSettings


class MethodImplementation(NamedTuple):
    """A method's entry points. They are imported lazily, so that a prediction-only process never imports torch."""

    package: str

    @property
    def fit(self) -> FitFunction:
        return cast("FitFunction", import_module(f"models.{self.package}.training").fit)

    @property
    def refit(self) -> RefitFunction | None:
        return cast("RefitFunction | None", getattr(import_module(f"models.{self.package}.training"), "refit", None))

    @property
    def load(self) -> LoadFunction:
        return cast("LoadFunction", import_module(f"models.{self.package}.scorer").load)


def get_method(settings: TrainingSettings) -> MethodImplementation:
    return MethodImplementation(METHODS[settings.method].packages[settings.target])
