# After TeleASR, first in ChinaVoices 2026 transcription: FireRedASR2-AED, with transcripts normalised and
# aligned across corpora, short clips joined for context, and speed and noise augmentation.
#
#   fangyan data split CORPUS -o data
#   accelerate launch --multi_gpu -m fangyan train recipes/teleasr.yaml
#
# Where it departs from the published method:
# - The organisers' paper names the techniques but gives no values, so every number here is our choice.
# - Normalising is our own cleaning, in simplified characters. Add your corpora's spellings to text.replace.
# - Alignment only drops the clips whose text the base model finds unlikely. It repairs none.
# - Joined clips share a corpus, a dialect and a speaker, but need not have followed each other.
# - Noise is generated, unless augmentation.noise.folder names recordings.
model: firered-asr2-aed
output: ../runs/teleasr
data:
  train: [../data/train.jsonl]  # List every corpus.
  validation: ../data/dev.jsonl
  evaluation: ../data/test.jsonl
  max_loss: 8
epochs: 5
dropout: 0.1
text: {script: simplified}
sampling:
  join: {probability: 0.5, shorter_than: 4, up_to: 15}
augmentation:
  speed: [0.9, 1.0, 1.1]
  noise: {probability: 0.4, snr_db: [5, 25]}
  spec_augment: {}
batch: {seconds: 800, accumulate: 2}
optimizer: {rate: 2.0e-5}
checkpoints: {every: 200, average: 3}
runtime: {gradient_checkpointing: true}
