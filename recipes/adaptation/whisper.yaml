# Adapt Whisper on a CPU from minutes of speech, with Mandarin replayed. See docs/accuracy.md.
model: whisper-small
output: model
data:
  train:
    - dialect.jsonl
    - {manifest: replay.jsonl, share: 0.5}
  evaluation: test.jsonl
# One script and no punctuation in both sets, so that no update is spent on telling their conventions apart.
text: {script: simplified, punctuation: false}
padding_seconds: 2
steps: 64
batch: {clips: 5}
# The embedding is also the output layer, and minutes of speech hold few of its tokens.
freeze: {parts: [stem, "encoder.blocks.[0-3]", decoder.embedding]}
optimizer: {rate: 2.3e-5, schedule: linear, clip: 1}
augmentation:
  speed: [0.9, 1.0, 1.1]
  spec_augment: {max_frames: 20}
checkpoints: {every: 100}
runtime: {workers: 0}
