"""The published models that can be asked for by name."""

from collections.abc import Mapping
from dataclasses import dataclass

from fangyan.dialects import CANTONESE_LABEL, KNOWN_LABELS
from fangyan.errors import UsageError, suggest
from fangyan.options import Hub

DEFAULT_MODEL = "dolphin-cn-small"
WEIGHT_NAMES = ("model.safetensors", "pytorch_model.bin")  # As transformers writes them, the better first.

_WRITES = ("transcription", "hotwords")
_DOLPHIN_LABELS = tuple(sorted({*KNOWN_LABELS} - {"chaoshan", "kejia", "nanchang"}))


@dataclass(frozen=True)
class Entry:
    name: str
    family: str  # Its key in the registry. It is empty for a repository outside the catalogue.
    megabytes: int  # Roughly, to download.
    licence: str
    repositories: Mapping[Hub, tuple[str, ...]]  # Every spelling of the same repository, likeliest first.
    files: Mapping[str, str | None]  # Name to SHA-256 where known. Small files first, so failures come early.
    abilities: tuple[str, ...] = (*_WRITES, "character times")
    labels: tuple[
        str, ...
    ] = ()  # Those that may be forced, so that a wrong one is refused before a download.
    revision: str | None = None  # A commit on Hugging Face that is known to hold these files.
    seen_on_huggingface: tuple[str, ...] = ()  # Files whose copies elsewhere may differ, as in line endings.

    def digests(self, hub: Hub) -> dict[str, str | None]:
        """The files, each with the SHA-256 that it must have on a hub, if that is known."""
        unknown = () if hub == "huggingface" else self.seen_on_huggingface
        return {name: None if name in unknown else digest for name, digest in self.files.items()}


def _dolphin(
    variant: str, megabytes: int, weights: str, units: str | None = None, revision: str | None = None
) -> Entry:
    # The makers have listed the small model under two spellings. It is "dolphi" on Hugging Face alone.
    stems = ("dolphi", "dolphin") if variant == "small" else ("dolphin",)
    names = [f"{stem}-cn-dialect-{variant}" for stem in stems]
    size, *rest = variant.split("-")
    return Entry(
        name=f"dolphin-cn-{variant}",
        family="dolphin",
        megabytes=megabytes,
        licence="Apache-2.0",
        repositories={
            "huggingface": tuple(f"{o}/{name}" for o in ("DataoceanAI1", "DataoceanAI") for name in names),
            "modelscope": tuple(f"DataoceanAI/{name}" for name in reversed(names)),
        },
        files={"train.yaml": None, "units.txt": units, ".".join((size, "cn", *rest, "pt")): weights},
        revision=revision,
        abilities=(*_WRITES, "dialect", "character times", *(["streaming"] if "streaming" in rest else [])),
        labels=_DOLPHIN_LABELS,
        seen_on_huggingface=("units.txt",),
    )


def _whisper(size: str, megabytes: int, weights: str, revision: str) -> Entry:
    name = f"whisper-{size}"
    return Entry(
        name=name,
        family="whisper",
        megabytes=megabytes,
        licence="MIT",
        repositories={"huggingface": (f"openai/{name}",), "modelscope": (f"openai-mirror/{name}",)},
        files={
            **dict.fromkeys(("config.json", "generation_config.json", "tokenizer.json")),
            "model.safetensors": weights,
        },
        labels=(CANTONESE_LABEL,),
        revision=revision,
    )


def _qwen(size: str, megabytes: int, weights: Mapping[str, str | None], revision: str) -> Entry:
    # The original layout, whose hashes are known.
    repository = (f"Qwen/Qwen3-ASR-{size}",)
    tokenizer = ("tokenizer_config.json", "vocab.json", "merges.txt")
    # Not read here, but a model trained from this one takes them along for the makers' package.
    others = ("generation_config.json", "preprocessor_config.json", "chat_template.json")
    return Entry(
        name=f"qwen3-asr-{size.lower()}",
        family="qwen",
        megabytes=megabytes,
        licence="Apache-2.0",
        repositories={"huggingface": repository, "modelscope": repository},
        files={**dict.fromkeys(("config.json", *tokenizer, *others)), **weights},
        abilities=(*_WRITES, "dialect", "only Cantonese is told from other Chinese"),
        labels=KNOWN_LABELS,
        revision=revision,
    )


_DOLPHIN_SMALL_UNITS = "1325172a696c68215206057f74be3fd527f54413173fad55dca04349e5070699"
_FIRERED_CMVN = "6efba6105429d1630c05d818d956bfe4edfad37a04b3b27bb5a029b9adb37945"
_ENTRIES = (
    _dolphin(
        "small",
        1700,
        "1cee2b8d2133cabb36567625a832d4033569e27eaf5f98df9be1139ec6068bbb",
        _DOLPHIN_SMALL_UNITS,
        "eb6854969b5715cfccf4a9297a75f189343700dc",
    ),
    _dolphin("base", 450, "6c7a746c225f0f406053c9ebbdced7b79cfb91051d8060da3f1a26aa7913648b"),
    _dolphin(
        "small-streaming",
        1700,
        "bba8688ed33841b5f8b4578370be553f4557739c406dc7298f22985f7b061faf",
        _DOLPHIN_SMALL_UNITS,
        "f8e0bf3f0827ec24a2bb60e398e8e49ef2b5fd64",
    ),
    _dolphin("base-streaming", 450, "62e4c11fe1e0e42bd34e444172c5a05e792c4b5a03750f794fa3206fc0649cd7"),
    _dolphin("small-prompt", 1700, "fdd09034024fc3aee16c89f678461791b2eb4ac0ae880da4ea6141e0e32f409b"),
    Entry(
        name="firered-asr2-aed",
        family="firered",
        megabytes=4732,
        licence="Apache-2.0",
        repositories={
            "huggingface": ("FireRedTeam/FireRedASR2-AED",),
            "modelscope": ("xukaituo/FireRedASR2-AED",),
        },
        files={
            "cmvn.ark": _FIRERED_CMVN,
            "dict.txt": None,
            "model.pth.tar": "4677cbd30988d63ed3e777f6a42a1e5260a3865317f6e15e488bef40954f7054",
        },
        revision="2304afed56eacfee6256dee5937ed22ffa0b64ec",
    ),
    Entry(
        name="firered-lid",
        family="firered",
        abilities=("dialect", "northern and south-western Mandarin as groups only"),
        megabytes=3550,
        licence="Apache-2.0",
        repositories={"huggingface": ("FireRedTeam/FireRedLID",), "modelscope": ("xukaituo/FireRedLID",)},
        files={
            "cmvn.ark": _FIRERED_CMVN,
            "dict.txt": None,
            "model.pth.tar": "7dee2a280e9b11d5241a0e3d4fa60ee1520a036a2e8385f17960371cfea10093",
        },
        revision="1bb4d285c8456429385d9c0810300df4297bc11b",
    ),
    _qwen(
        "0.6B",
        1881,
        {"model.safetensors": "79d6cbd4c98c7bbffe9db2edac07f56cd6637d0d5944b27f6c2b8353840323ea"},
        "5eb144179a02acc5e5ba31e748d22b0cf3e303b0",
    ),
    _qwen(
        "1.7B",
        4703,
        {
            "model.safetensors.index.json": None,
            "model-00001-of-00002.safetensors": (
                "a4cd1f1a04d90b757dc7f7dd26254e69a013b19e80efe590a83c6a3bde8608d6"
            ),
            "model-00002-of-00002.safetensors": (
                "6e0b9d9e09e2e0238e7ef3cc8a484ab387e91b90f1900bedf88bc92d7929ccfc"
            ),
        },
        "7278e1e70fe206f11671096ffdd38061171dd6e5",
    ),
    _whisper(
        "tiny",
        154,
        "7ebd0e69e78190ffe1438491fa05cc1f5c1aa3a4c4db3bc1723adbb551ea2395",
        "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    ),
    _whisper(
        "base",
        293,
        "07cadb9f25677c8d50df603e66a98fbd842cce45047139baeb16e6219a1e807b",
        "e37978b90ca9030d5170a5c07aadb050351a65bb",
    ),
    _whisper(
        "small",
        969,
        "1d7734884874f1a1513ed9aa760a4f8e97aaa02fd6d93a3a85d27b2ae9ca596b",
        "973afd24965f72e36ca33b3055d56a652f456b4d",
    ),
    _whisper(
        "medium",
        3058,
        "62f73550fa6db24b0c6f6c5962bd0dae80fa644e93cde9cd9c3792971b47fd28",
        "abdf7c39ab9d0397620ccaea8974cc764cd0953e",
    ),
    _whisper(
        "large-v3",
        3090,
        "a8e94b85976e5864ba3e9525c7e6c83b2a1eca42d4b797a0c7c24d778e40fd95",
        "06f233fe06e710322aca913c1bc4249a0d71fce1",
    ),
    _whisper(
        "large-v3-turbo",
        1621,
        "542566a422ae4f3fd23f1ba11add198fca01bbf82e66e6a2857b3f608b1eb9d1",
        "41f01f3fe87f28c78e2fbf8b568835947dd65ed9",
    ),
)
CATALOGUE: dict[str, Entry] = {entry.name: entry for entry in _ENTRIES}

# Models that finish transcripts.
HELPERS = {
    "campplus": Entry(
        name="campplus",
        family="campplus",
        megabytes=28,
        licence="Apache-2.0",
        repositories={"modelscope": ("iic/speech_campplus_sv_zh_en_16k-common_advanced",)},
        files={
            "campplus_cn_en_common.pt": "92f29b94e6948786a26778c9e302525d185bb08c8b9f5252ed98776902840199"
        },
        abilities=("speakers",),
    ),
    "firered-punc": Entry(
        name="firered-punc",
        family="firered-punc",
        megabytes=407,
        licence="Apache-2.0",
        repositories={"huggingface": ("FireRedTeam/FireRedPunc",), "modelscope": ("xukaituo/FireRedPunc",)},
        files=dict.fromkeys(
            (
                "chinese-lert-base/config.json",
                "chinese-lert-base/vocab.txt",
                "chinese-bert-wwm-ext_vocab.txt",
                "out_dict",
                "model.pth.tar",
            )
        ),
        abilities=("punctuation",),
    ),
}


def find_entry(name: str) -> Entry:
    """The entry for a name in any letter case."""
    if entry := CATALOGUE.get(name.strip().lower()):
        return entry
    raise UsageError(f"'{name}' is neither a known model nor a folder. {suggest(name, CATALOGUE)}")
