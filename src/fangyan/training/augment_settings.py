"""The `augmentation` section of a recipe. Everything is off until its key is given."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("write the lower bound first")
    return bounds


Probability = Annotated[float, Field(ge=0, le=1)]
Decibels = Annotated[float, Field(ge=-20, le=100)]
DecaySeconds = Annotated[float, Field(ge=0.05, le=3)]


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Noise(_Settings):
    probability: Probability = 0.5
    snr_db: Annotated[tuple[Decibels, Decibels], AfterValidator(_ordered)] = (5, 25)
    folder: Path | None = None  # Recordings of noise. Without it, noise from white to brown is generated.


class Reverberation(_Settings):
    probability: Probability = 0.3
    # How long a generated room takes to fall by 60 dB.
    decay_seconds: Annotated[tuple[DecaySeconds, DecaySeconds], AfterValidator(_ordered)] = (0.2, 0.8)
    folder: Path | None = None  # Impulse responses, used in place of generated rooms.


class Telephone(_Settings):
    probability: Probability = 0.2


class SpecAugment(_Settings):
    time_masks: int = Field(2, ge=0, le=100)
    max_frames: int = Field(40, ge=0)  # Of one time mask.
    max_share: Probability = 0.2  # Of a clip, for all its time masks together.
    band_masks: int = Field(2, ge=0, le=100)
    max_bands: int = Field(10, ge=0)  # Of one band mask.


class Augmentation(_Settings):
    # One factor is drawn for each clip. Pitch moves with speed.
    speed: tuple[Annotated[float, Field(ge=0.5, le=2)], ...] = ()
    reverberation: Reverberation | None = None
    noise: Noise | None = None
    telephone: Telephone | None = None
    spec_augment: SpecAugment | None = None
