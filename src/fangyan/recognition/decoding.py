"""Decoding whole stretches of speech, for files, streams and the server alike."""

from collections.abc import Sequence
from dataclasses import replace

from fangyan.identification.ensemble import Ensemble
from fangyan.recognition.coverage import check_coverage
from fangyan.recognition.cutting import Stretch
from fangyan.recognition.decoded import Checked, SpeechEngine
from fangyan.recognition.options import Options


def decode_stretches(
    engine: SpeechEngine, ensemble: Ensemble | None, stretches: Sequence[Stretch], options: Options
) -> list[Checked]:
    speech = [each.samples for each in stretches]
    timed = replace(options, words=True)  # The coverage check needs times, even if the caller does not.
    results = ensemble.decode(engine, speech, timed) if ensemble else engine.decode(speech, timed)
    return check_coverage(engine, stretches, results, timed)
