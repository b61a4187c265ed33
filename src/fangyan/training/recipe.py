"""Everything that a recipe can say. docs/training.md explains each key."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from fangyan.dialects import canonical_label
from fangyan.options import Device
from fangyan.text.script import Script
from fangyan.training.augment_settings import Augmentation, Probability, Section, one_or_many

Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]
Label = Annotated[str, AfterValidator(canonical_label)]
Parts = Annotated[tuple[str, ...], one_or_many]


class Dataset(Section):
    manifest: Path
    encoding: str = "utf-8"
    tier: str | None = None  # The tiers or the column that hold the transcript.
    dialect: Label | None = None  # For the clips that have no label.
    share: float | None = Field(default=None, gt=0, lt=1)  # Of the clips drawn, whatever the size of the set.
    converted: Annotated[tuple[Path, ...], one_or_many] = ()  # Manifests of voice-converted copies.

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"manifest": value} if isinstance(value, str | Path) else value


Datasets = Annotated[tuple[Dataset, ...], one_or_many]


class Data(Section):
    train: Datasets = Field(min_length=1)
    validation: Datasets = ()
    evaluation: Datasets = ()  # Read only to make sure that training does not hear them.
    min_seconds: float = Field(default=0.2, ge=0.1)
    max_seconds: Positive = 30.0
    max_loss: Positive | None = None  # A token, under the base model.
    max_skipped: Probability = 0.2  # More unusable clips than this point to a mistake.


class Text(Section):
    script: Script = "as-written"
    punctuation: bool | None = None  # None: as the family writes.
    replace: dict[Annotated[str, Field(min_length=1)], str] = Field(default={})
    grow: bool = True
    pieces: int = Field(default=500, ge=0)  # From scratch only.


class Join(Section):
    probability: Probability = 0.5
    shorter_than: Positive = 4.0
    up_to: Positive = 12.0


class Sampling(Section):
    temperature: Probability = 1.0  # A group of n clips is drawn in proportion to n ** temperature.
    by: Literal["dialect", "dataset"] = "dialect"
    oversample: dict[Label, Positive] = Field(default={})
    converted: Probability = 0.5
    join: Join | None = None


class BatchSettings(Section):
    """Of one update, over all processes, so that their number does not change the result."""

    seconds: Positive = 120.0
    clips: Count | None = None
    accumulate: Count = 1


class Optimizer(Section):
    muon: bool = False
    rate: Positive = 1e-4
    betas: tuple[Annotated[float, Field(ge=0, lt=1)], Annotated[float, Field(ge=0, lt=1)]] = (0.9, 0.98)
    weight_decay: float = Field(default=0.01, ge=0)
    clip: Positive = 5.0
    warmup: float = Field(default=0.1, ge=0, lt=1)  # Share of the steps.
    schedule: Literal["cosine", "linear", "inverse-sqrt", "constant"] = "cosine"
    layer_decay: float = Field(default=1.0, gt=0, le=1)
    rates: dict[str, Positive] = Field(default={})  # Factors, by part.


class Loss(Section):
    ctc: float = Field(default=0.3, gt=0, lt=1)  # Never 0: decoding and times rely on the CTC head.
    label_smoothing: float | None = Field(default=None, ge=0, lt=1)  # None: the family's default.
    dialect: float = Field(default=1.0, ge=0)  # Weight of the dialect token beside a token of text.
    timestamps: Probability = 0.0
    target: Literal["joint", "label"] = "joint"  # Qwen3-ASR only: label and text, or a label code alone.


class Streaming(Section):
    max_chunk: Count = 25  # Encoder frames of 40 ms.
    min_chunk: Count = 1
    full_context: Probability = 0.5
    truncate: Probability = 0.3
    truncate_seconds: Positive = 0.2

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_chunk > self.max_chunk:
            raise ValueError("min_chunk is above max_chunk")
        return self


class HotwordTraining(Section):
    method: Literal["encoder", "prompt"]
    empty: Probability = 0.05  # Clips that get no list.
    spoken: Probability = 0.9  # Lists that hold phrases of their clip.
    respell: Probability = 0.55  # Of a rare character in such a phrase.
    distractors: int = Field(default=3, ge=0, le=64)  # At most.
    shortest: Count = 2  # Characters.
    longest: Count = 4

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.shortest > self.longest:
            raise ValueError("shortest is above longest")
        return self


class Freeze(Section):
    parts: Parts
    until: float = Field(default=1.0, gt=0, le=1)  # Share of the steps.


class Lora(Section):
    rank: Count = 8
    alpha: Positive = 32.0
    dropout: float = Field(default=0.05, ge=0, lt=1)
    parts: Parts = ("*",)


class Checkpoints(Section):
    every: Count = 500
    average: Count = 1
    choose: Literal["best", "last"] = "best"


class Runtime(Section):
    device: Device = "auto"
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    workers: int | None = Field(default=None, ge=0)  # None: by the number of cores.
    cache_megabytes: int = Field(default=1024, ge=0)  # Of decoded audio, in each worker.
    gradient_checkpointing: bool = False


class NewNetwork(Section):
    """The sizes of a Dolphin-style model to train from scratch. The defaults are dolphin-cn-base's."""

    width: Count = 512
    heads: Count = 8
    layers: Count = 6
    decoder_layers: Count = 6
    hidden: Count | None = None  # None: four times the width.
    gate_width: Count | None = None  # None: `hidden`.
    stem_channels: Count | None = None  # None: the width.
    kernel: Count = 31
    merge_kernel: Count = 31

    @model_validator(mode="after")
    def _divisible(self) -> Self:
        if self.width % self.heads or self.width % 2 or (self.gate_width or self.hidden or 0) % 2:
            raise ValueError("width must be even and a multiple of heads, and gate_width even")
        return self


class Recipe(Section):
    model: str | Path | None = None
    network: NewNetwork | None = None
    output: Path
    data: Data
    steps: Count | None = None
    epochs: Positive | None = None
    seed: int = Field(default=0, ge=0)
    dropout: float = Field(default=0.0, ge=0, lt=1)
    padding_seconds: float | None = Field(default=None, ge=1, le=30)  # Whisper only.
    text: Text = Text()
    sampling: Sampling = Sampling()
    augmentation: Augmentation = Augmentation()
    batch: BatchSettings = BatchSettings()
    optimizer: Optimizer = Optimizer()
    loss: Loss = Loss()
    streaming: Streaming | None = None
    hotwords: HotwordTraining | None = None
    freeze: Annotated[tuple[Freeze, ...], one_or_many] = ()
    lora: Lora | None = None
    checkpoints: Checkpoints = Checkpoints()
    runtime: Runtime = Runtime()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.model is None) == (self.network is None):
            raise ValueError("give either model, to adapt one, or network, to train from scratch")
        if (self.steps is None) == (self.epochs is None):
            raise ValueError("give either steps or epochs")
        if self.network and (self.lora or self.data.max_loss):
            raise ValueError("lora and data.max_loss need a trained model to start from")
        if self.hotwords and self.hotwords.method == "encoder" and (self.network or self.lora):
            raise ValueError(
                "the encoder hotword module is trained on a frozen model: give model, and no lora"
            )
        shares = [dataset.share for dataset in self.data.train]
        if None not in shares or sum(filter(None, shares)) >= 1:
            raise ValueError("the shares in data.train must add up to under 1, with one set left without")
        return self
