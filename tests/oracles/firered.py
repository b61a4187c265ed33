"""FireRedASR2-AED: generated checkpoints, and the makers' code to run them."""

import math
import struct
from argparse import Namespace
from pathlib import Path
from typing import NamedTuple

import torch

from .makers import import_makers
from .vocabulary import ENGLISH_PIECES, spoken_ids, vocabulary, write_symbol_table
from .weights import Weights, filterbank_statistics, residual_gain, sinusoids


class Size(NamedTuple):
    width: int
    heads: int
    layers: int
    tokens: int | None


SIZES = {"tiny": Size(64, 4, 2, None), "full": Size(1280, 20, 16, 8667)}
SPECIAL_TOKENS = ["<blank>", "<unk>", "<pad>", "<sos>", "<eos>", "<sil>"]
PAD, SOS, EOS = 2, 3, 4
KERNEL = 33
POSITIONS = 5000


def write_checkpoint(folder, size="tiny", seed=0):
    """Write model.pth.tar, dict.txt, cmvn.ark, train_bpe1000.model and config.yaml; returns the folder."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    shape = SIZES[size]
    tokens = vocabulary(SPECIAL_TOKENS, shape.tokens)
    write_symbol_table(folder / "dict.txt", tokens)
    (folder / "config.yaml").write_bytes(b"")
    (folder / "cmvn.ark").write_bytes(kaldi_statistics())
    (folder / "train_bpe1000.model").write_bytes(_sentencepiece_model())

    weights = Weights(seed)
    draw_encoder(weights, shape)
    draw_decoder(weights, shape, len(tokens), [[SOS]], spoken_ids(tokens))
    weights.ctc_head("ctc.ctc_lo", shape.width, len(tokens), spoken_ids(tokens))
    save_weights(folder, weights, shape, odim=len(tokens), n_layers_dec=shape.layers)
    return folder


def save_weights(folder, weights, shape, **decoder_sizes):
    args = Namespace(
        **decoder_sizes,
        idim=80,
        d_model=shape.width,
        d_inner=4 * shape.width,
        n_head=shape.heads,
        n_layers_enc=shape.layers,
        kernel_size=KERNEL,
        pe_maxlen=POSITIONS,
        subsample=4,
        blank_id=0,
        pad_id=PAD,
        sos_id=SOS,
        eos_id=EOS,
        residual_dropout=0.1,
        dropout_rate=0.1,
    )
    torch.save({"args": args, "model_state_dict": dict(weights)}, folder / "model.pth.tar")


def kaldi_statistics():
    frames = 1_000_000
    sums, squares = filterbank_statistics(frames)
    return b"\0BDM " + struct.pack("<bibi162d", 4, 2, 4, 81, *sums, frames, *squares, 0)


def _sentencepiece_model():
    """A protocol buffer that holds only pieces: text, score and kind (1 normal, 2 unknown)."""

    def piece(text, kind):
        body = b"\x0a" + bytes([len(text)]) + text + b"\x15" + struct.pack("<f", -1) + b"\x18" + bytes([kind])
        return b"\x0a" + bytes([len(body)]) + body

    return piece(b"<unk>", 2) + b"".join(piece(text.encode(), 1) for text in ENGLISH_PIECES)


def _projections(name):
    return [f"{name}.{part}" for part in ("w_qs", "w_ks", "w_vs", "fc")]


def draw_encoder(weights, shape):
    width, gain = shape.width, residual_gain(shape.layers)
    weights.subsampling("encoder.input_preprocessor.conv", 32)
    weights.layer("encoder.input_preprocessor.out", width, 19 * 32, gain=3.0)
    weights["encoder.positional_encoding.pe"] = sinusoids(torch.arange(POSITIONS - 1, -POSITIONS, -1), width)
    for index in range(shape.layers):
        block = f"encoder.layer_stack.{index}"
        for name in ("ffn1", "ffn2"):
            weights.norm(f"{block}.{name}.net.0", width)
            weights.layer(f"{block}.{name}.net.1", 4 * width, width)
            weights.layer(f"{block}.{name}.net.4", width, 4 * width, gain=gain)
        weights.attention(_projections(f"{block}.mhsa"), width, biases=[False] * 4, gain=gain / 2)
        weights.layer(f"{block}.mhsa.linear_pos", width, width, bias=False)
        for side in "uv":
            weights.draw(f"{block}.mhsa.pos_bias_{side}", shape.heads, width // shape.heads, spread=0.5)
        for part in "qkv":
            weights.norm(f"{block}.mhsa.layer_norm_{part}", width)
        weights.norm(f"{block}.conv.pre_layer_norm", width)
        weights.layer(f"{block}.conv.pointwise_conv1", 4 * width, width, 1, bias=False)
        weights.layer(f"{block}.conv.depthwise_conv", 2 * width, 1, KERNEL, bias=False)
        weights.norm(f"{block}.conv.batch_norm", 2 * width)
        weights.layer(f"{block}.conv.pointwise_conv2", width, 2 * width, 1, bias=False, gain=gain)
        weights.norm(f"{block}.layer_norm", width)


def draw_decoder(weights, shape, size, prefix, spoken):
    width, gain, scale = shape.width, residual_gain(shape.layers), math.sqrt(shape.width)
    embedding = "decoder.tgt_word_emb.weight"
    weights.draw(embedding, size, width, spread=1 / scale)
    weights["decoder.positional_encoding.pe"] = sinusoids(torch.arange(POSITIONS), width)
    weights.norm("decoder.layer_norm_out", width)
    biases = (True, False, True, True)
    for index in range(shape.layers):
        block = f"decoder.layer_stack.{index}"
        weights.attention(_projections(f"{block}.self_attn"), width, biases=biases, gain=gain)
        weights.attention(_projections(f"{block}.cross_attn"), width, biases=biases, gain=2 * gain)
        weights.layer(f"{block}.mlp.w_1", 4 * width, width)
        weights.layer(f"{block}.mlp.w_2", width, 4 * width, gain=gain)
        for name in ("self_attn", "cross_attn", "mlp"):
            weights.norm(f"{block}.{name}_norm", width)
    weights.grammar(
        prefix,
        spoken,
        EOS,
        embedding=embedding,
        scale=scale,
        output=embedding,
        writers=weights.named("decoder.", "fc", "w_2"),
        mlp=(f"{block}.mlp_norm", f"{block}.mlp.w_1", f"{block}.mlp.w_2"),
        final_norm="decoder.layer_norm_out",
    )
    weights["decoder.tgt_word_prj.weight"] = weights[embedding].clone()


def import_package():
    """The makers' `fireredasr2.asr` module, without the half that runs their language model."""
    unused = {
        "fireredasr2.models.fireredasr_llm": ["FireRedAsrLlm"],
        "fireredasr2.tokenizer.llm_tokenizer": ["LlmTokenizerWrapper"],
    }
    return import_makers("fireredasr2.asr", needs=["kaldiio", "sentencepiece"], unused=unused)


def load_recognizer(folder):
    """The makers' `FireRedAsr2`, with their defaults, on the CPU."""
    package = import_package()
    return package.FireRedAsr2.from_pretrained("aed", str(folder), package.FireRedAsr2Config(use_gpu=False))


def load(folder):
    return Oracle(Path(folder))


class Oracle:
    """The makers' model, on one clip of float32 samples in -1..1."""

    decoder_name = "decoder"

    def __init__(self, folder, load=load_recognizer):
        self.recognizer = load(folder)
        self.model = self.recognizer.model
        self.decoder = self.model.get_submodule(self.decoder_name)
        # Their own loader lets missing and unknown tensors pass.
        stored = torch.load(folder / "model.pth.tar", weights_only=False, mmap=True)
        self.model.load_state_dict(stored["model_state_dict"], strict=True)

    def _batch(self, samples):
        return self.recognizer.feat_extractor([(16000, samples * 32768)], ["clip"])[:2]

    def features(self, samples):
        """(frames, 80), normalised."""
        return self._batch(samples)[0][0]

    @torch.no_grad()
    def encode(self, samples):
        """(frames, width): the frames that the makers' mask keeps."""
        encoded, lengths, _ = self.model.encoder(*self._batch(samples))
        return encoded[0, : lengths[0]]

    @torch.no_grad()
    def ctc_log_probs(self, samples):
        return self.model.ctc(self.encode(samples)[None])[0]

    @torch.no_grad()
    def decoder_log_probs(self, samples, tokens):
        """Row i is the distribution of the token after tokens[: i + 1], before the search's smoothing."""
        # The makers ship only a search, so this chains their modules.
        decoder, memory, tokens = self.decoder, self.encode(samples)[None], torch.tensor([tokens])
        mask = decoder.upper_triangular_is_0(tokens.shape[1])[None]
        hidden = decoder.tgt_word_emb(tokens) * decoder.scale + decoder.positional_encoding(tokens)
        for layer in decoder.layer_stack:
            hidden = layer(hidden, memory, mask, None)
        return decoder.tgt_word_prj(decoder.layer_norm_out(hidden))[0].log_softmax(-1)

    @torch.no_grad()
    def search(self, samples, method="attention"):
        """Text token ids from the call that `FireRedAsr2.transcribe` makes: their only search."""
        assert method == "attention"
        config = self.recognizer.config
        hypotheses = self.model.transcribe(
            *self._batch(samples),
            beam_size=config.beam_size,
            softmax_smoothing=config.softmax_smoothing,
            length_penalty=config.aed_length_penalty,
            eos_penalty=config.eos_penalty,
        )
        return hypotheses[0][0]["yseq"].tolist()
