"""fangyan, through its public interface. No peer's defaults time the words, so neither does it."""

from types import SimpleNamespace

import fangyan
from benchmarks.sides import Runner
from benchmarks.steering import steer_ctc, steer_step


def load(model, threads, *, precision="auto", steer=None, end=None, **options):
    recognizer = fangyan.load(model, device="cpu", precision=precision, threads=threads)
    network = recognizer.model.network
    if steer == "ctc":
        network.ctc.register_forward_hook(lambda _, inputs, logits: steer_ctc(logits.numpy()))
    elif steer == "decoder":
        _steer_decoder(network.decoder, end)
    return Runner(
        lambda path: _text(recognizer.transcribe(path, words=False, **options)),
        lambda paths: [_text(each) for each in recognizer.transcribe_many(paths, words=False, **options)],
    )


def _text(transcript):
    if transcript.error:
        raise RuntimeError(transcript.error)
    return transcript.text


def _steer_decoder(decoder, end):
    search = SimpleNamespace(step=0, frames=[])

    def note_step(_, inputs):
        cache = inputs[1]
        search.step, search.frames = search.step + 1 if cache.length else 0, cache.memory_lengths

    decoder.register_forward_pre_hook(note_step)
    decoder.output.register_forward_hook(
        lambda _, inputs, logits: steer_step(logits.numpy(), search.step, search.frames, end)
    )
