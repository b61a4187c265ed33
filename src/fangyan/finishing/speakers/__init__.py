"""Speaker diarisation: embeddings of each VAD segment, turns from them all, and segments split at turns."""

from fangyan.finishing.speakers.embedding import SpeakerModel, load_speaker_model
from fangyan.finishing.speakers.splitting import split_at_turns
from fangyan.finishing.speakers.turns import Turn, find_turns
from fangyan.finishing.speakers.voices import Voices

__all__ = ["SpeakerModel", "Turn", "Voices", "find_turns", "load_speaker_model", "split_at_turns"]
