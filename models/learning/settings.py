"""User-facing training settings."""

from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from models.core.errors import UntrainableError
from models.core.hypergraph import TimeUnit
from models.learning.methods import METHODS, TARGETS, Target
from models.learning.time_units import convert_cut_off, convert_horizon

if TYPE_CHECKING:
    MethodName = str
else:
    MethodName = Literal[*METHODS]


class TrainingSettings(BaseModel):
    """Training settings. An omitted setting takes the default of the method and recipe."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    method: MethodName = "auto"
    recipe: Literal["tuned", "paper"] = Field(
        default="tuned", description="`paper`: the published layers, loss and settings."
    )
    pooling: Literal["mean", "maxmin"] | None = Field(default=None, description="Directed methods use directed maxmin.")
    target: Target = Field(
        default="hyperedges",
        description=" ".join(f"`{name}`: {question}" for name, question in TARGETS.items())
        + " `future` needs times, and `hne` implies `pairs`.",
    )
    horizon: float | None = Field(
        default=None,
        gt=0,
        description=(
            "How far ahead target `future` looks, in the unit of the times. By default, a quarter of their span."
        ),
    )
    seed: int = Field(default=0, ge=0, lt=2**32, description="The same data, settings and seed give the same model.")
    evaluate: bool = Field(default=True, description="Measure on held-out hyperedges before fitting on all.")
    split_seed: int | None = Field(
        default=None,
        ge=0,
        lt=2**32,
        description=(
            "Seed for the held-out hyperedges and their negatives. Use the same value to compare models. "
            "By default, `seed`."
        ),
    )
    test_share: float | None = Field(
        default=None,
        gt=0,
        le=0.9,
        description="The fraction to hold out. By default 0.2, or 0.1 with a pool, and at most 3,000 hyperedges.",
    )
    cut_off: float | None = Field(default=None, description="Hold out what first appears after this time.")
    suggest_only: bool = Field(
        default=False,
        description="For `auto`: skip the networks that only /complete and scores of stored hyperedges use. "
        "Suggestions and fills are the same.",
    )
    hidden_size: int | None = Field(default=None, ge=1)
    heads: int | None = Field(default=None, ge=1, description="Attention heads in a GAT's first layer.")
    epochs: int | None = Field(
        default=None,
        ge=1,
        description="An upper bound for recipe `tuned`, which stops early. `auto` has one default for each of its "
        "networks.",
    )
    learning_rate: float | None = Field(default=None, gt=0, le=1)
    dropout: float | None = Field(default=None, ge=0, lt=1)

    @model_validator(mode="after")
    def _validate_method_support(self) -> Self:
        method = METHODS[self.method]
        if self.target == "hyperedges" and self.target not in method.targets:
            if self.has_pool:
                raise UntrainableError(
                    f"Method {self.method} predicts {method.targets[0]} only, so it can't learn to rank a pool of "
                    "hyperedges. Use method auto, or leave out the pool."
                )
            self.target = method.targets[0]
        if self.target not in method.targets:
            supporting_methods = ", ".join(name for name, other in METHODS.items() if self.target in other.targets)
            raise UntrainableError(
                f'Method {self.method} does not support target "{self.target}". Methods that do: {supporting_methods}.'
            )
        return self

    @model_validator(mode="after")
    def _validate_combinations(self) -> Self:
        if self.horizon is not None and self.target != "future":
            raise UntrainableError(
                f'`horizon` applies only to forecasts, but `target` is "{self.target}". '
                f'Set target "future", or omit `horizon`.'
            )
        if self.cut_off is not None and self.test_share is not None:
            raise UntrainableError("`cut_off` and `test_share` both define the held-out data. Set only one of them.")
        if self.test_share is not None and self.target == "future":
            raise UntrainableError(
                'Target "future" is evaluated on a time period, so set `cut_off` instead of `test_share`.'
            )
        for name in ("split_seed", "test_share", "cut_off"):
            if getattr(self, name) is not None and not self.evaluate:
                raise UntrainableError(
                    f"`{name}` applies only to the evaluation, but `evaluate` is false. Omit one of them."
                )
        return self

    def resolve_defaults(self) -> Self:
        """Return a copy with the value that training uses in place of each omitted setting.

        Training with the copy gives the same model. A setting stays None if it does not apply, or if its default
        depends on the data.
        """
        defaults = METHODS[self.method].get_defaults(self.target, self.recipe)
        if self.evaluate:
            defaults["split_seed"] = self.seed
        return self.model_copy(update={name: value for name, value in defaults.items() if getattr(self, name) is None})

    def create_split_rng(self) -> np.random.Generator:
        """Return a new random generator for the evaluation split and its negatives."""
        return np.random.default_rng([self.seed if self.split_seed is None else self.split_seed, 1])

    @property
    def has_pool(self) -> bool:
        """Whether a pool was specified. Request classes that accept a pool override this."""
        return False

    @property
    def needs_direction(self) -> bool:
        return METHODS[self.method].needs_direction


class RequestedSettings(TrainingSettings):
    """The settings of a new model. Unlike a stored model's, they may not include a setting that has no effect."""

    horizon: float | str | None = Field(  # type: ignore[assignment]
        default=None,
        description="How far ahead target `future` looks: a number in the unit of the times, or a duration such as "
        '"90 days" if that unit is known. By default, a quarter of the time span.',
    )
    cut_off: float | str | None = Field(  # type: ignore[assignment]
        default=None,
        description='Hold out what first appears after this time: a number, or a date such as "2021-03-01".',
    )

    def to_settings(self, time_unit: TimeUnit | None) -> TrainingSettings:
        """Return the settings with `horizon` and `cut_off` as numbers in `time_unit`, the unit of the hypergraph."""
        values = self.model_dump(include=set(TrainingSettings.model_fields))
        if self.horizon is not None:
            values["horizon"] = convert_horizon(self.horizon, time_unit)
        if self.cut_off is not None:
            values["cut_off"] = convert_cut_off(self.cut_off, time_unit)
        return TrainingSettings.model_validate(values)

    @model_validator(mode="after")
    def _reject_unused_settings(self) -> Self:
        used_settings = METHODS[self.method].get_defaults(self.target, self.recipe)
        for name, field in TrainingSettings.model_fields.items():
            methods = [method.name for method in METHODS.values() if name in method.settings]
            if methods and name not in used_settings and getattr(self, name) != field.default:
                if self.method in methods:
                    cause = f'Method {self.method} uses it only for target "hyperedges", not "{self.target}"'
                else:
                    cause = f"Method {self.method} does not use it. Methods that do: {', '.join(methods)}"
                raise UntrainableError(f"`{name}` has no effect, so omit it. {cause}.", code="unused_setting")
        return self
