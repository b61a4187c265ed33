"""The `augmentation` section of a recipe. Everything is off until its key is given."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
)


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("write the lower bound first")
    return bounds


one_or_many = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Probability = Annotated[float, Field(ge=0, le=1)]
Decibels = Annotated[float, Field(ge=-20, le=100)]
DecaySeconds = Annotated[float, Field(ge=0.05, le=3)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        """null empties a list or table that is empty by default, and a choice may be in any case."""
        field = cls.model_fields[str(info.field_name)]
        if value is None and field.default in ((), {}):
            return field.default
        is_choice = get_origin(field.annotation) is Literal
        return value.lower() if is_choice and isinstance(value, str) else value


class Noise(Section):
    probability: Probability = 0.5
    snr_db: Annotated[tuple[Decibels, Decibels], AfterValidator(_ordered)] = (5, 25)
    folder: Path | None = None  # Recordings of noise. Without it, noise from white to brown is generated.


class Reverberation(Section):
    probability: Probability = 0.3
    # How long a generated room takes to fall by 60 dB.
    decay_seconds: Annotated[tuple[DecaySeconds, DecaySeconds], AfterValidator(_ordered)] = (0.2, 0.8)
    folder: Path | None = None  # Impulse responses, used in place of generated rooms.


class Telephone(Section):
    probability: Probability = 0.2


class SpecAugment(Section):
    time_masks: int = Field(default=2, ge=0, le=100)
    max_frames: int = Field(default=40, ge=0)  # Of one time mask.
    max_share: Probability = 0.2  # Of a clip, for all its time masks together.
    band_masks: int = Field(default=2, ge=0, le=100)
    max_bands: int = Field(default=10, ge=0)  # Of one band mask.


class Augmentation(Section):
    # One factor is drawn for each clip. Pitch moves with speed.
    speed: Annotated[tuple[Annotated[float, Field(ge=0.5, le=2)], ...], one_or_many] = ()
    reverberation: Reverberation | None = None
    noise: Noise | None = None
    telephone: Telephone | None = None
    spec_augment: SpecAugment | None = None
