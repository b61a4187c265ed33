"""FireRedLID: generated checkpoints, and the makers' code to run them."""

from pathlib import Path

from . import firered
from .makers import import_makers
from .vocabulary import write_symbol_table
from .weights import Weights

GROUPS = ["other", "xinan", "mandarin", "min", "wu", "xiang", "yue", "north"]
_NAMED = [*firered.SPECIAL_TOKENS[:5], "en", "es", "fr", "zh", *GROUPS]
TOKENS = [*_NAMED, *(f"language{number}" for number in range(len(_NAMED), 120))]
_DECODER_LAYERS = {"tiny": 1, "full": 6}


def write_checkpoint(folder, size="tiny", seed=0, language="zh"):
    """A model that answers `language`, then the group that its random weights find in the audio."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    write_symbol_table(folder / "dict.txt", TOKENS)
    (folder / "config.yaml").write_bytes(b"")
    (folder / "cmvn.ark").write_bytes(firered.kaldi_statistics())

    shape, layers, weights = firered.SIZES[size], _DECODER_LAYERS[size], Weights(seed)
    firered.draw_encoder(weights, shape)
    prefix = [[firered.SOS], [TOKENS.index(language)], [TOKENS.index(group) for group in GROUPS]]
    rest = list(range(len(_NAMED), len(TOKENS)))
    firered.draw_decoder(weights, shape._replace(layers=layers), len(TOKENS), prefix, rest)
    renamed = {f"lid_{key}" if key.startswith("decoder.") else key: each for key, each in weights.items()}
    firered.save_weights(folder, renamed, shape, lid_odim=len(TOKENS), n_layers_lid_dec=layers)
    return folder


def load_identifier(folder):
    """The makers' `FireRedLid`, with their defaults, on the CPU."""
    package = import_makers("fasr_lid_firered.fireredlid.lid", needs=["kaldiio"], unused={}, skip_root=True)
    return package.FireRedLid.from_pretrained(str(folder), package.FireRedLidConfig(use_gpu=False))


def load(folder):
    return Oracle(Path(folder), load_identifier)


class Oracle(firered.Oracle):
    decoder_name = "lid_decoder"

    def label(self, samples):
        """Such as "zh xinan", from the makers' own search."""
        [result] = self.recognizer.process(["clip"], [(16000, samples * 32768)])
        return result["lang"]
