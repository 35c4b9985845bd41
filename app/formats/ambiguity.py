"""The error raised for a file that has several possible interpretations."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel, Field

from app.formats.options import OptionOverrides
from models.core.errors import InvalidInputError


class PreviewHyperedge(BaseModel):
    id: str | None = None
    nodes: list[str] = Field(description="The first nodes of the hyperedge.")
    time: str | float | None = None


class FileInterpretation(BaseModel):
    """One interpretation of an ambiguous file."""

    label: str = Field(description="A description of the interpretation.")
    options: OptionOverrides = Field(
        description="Send the file again with these options added to select this interpretation."
    )
    preview: list[PreviewHyperedge] = Field(default=[], description="Some hyperedges from the start of the file.")


class AmbiguousInputError(InvalidInputError):
    """The file has several possible interpretations.

    `readings` lists them, most likely first. `choices` maps each option that resolves the ambiguity to its likely
    values: those passed to the constructor, or else those in `readings`.
    """

    code = "ambiguous_format"

    def __init__(
        self,
        message: str,
        choices: Mapping[str, Sequence[str]] | None = None,
        readings: Sequence[FileInterpretation] = (),
    ) -> None:
        super().__init__(message)
        self.readings = list(readings)
        self.choices: dict[str, list[str]] = {}
        for interpretation in readings:
            for option, value in interpretation.options.items():
                if value not in self.choices.setdefault(option, []):
                    self.choices[option].append(value)
        self.choices |= {option: list(values) for option, values in (choices or {}).items()}


def build_ambiguity_error(message: str, option: str, labels: Mapping[str, str]) -> AmbiguousInputError:
    """Build the error for an ambiguity that `option` resolves. `labels` maps each of its values to a description."""
    readings = [FileInterpretation(label=label, options={option: value}) for value, label in labels.items()]
    return AmbiguousInputError(message, readings=readings)
