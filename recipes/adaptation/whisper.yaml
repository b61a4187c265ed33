# Adapt Whisper on a CPU from minutes of speech, with Mandarin replayed. See docs/adaptation.md.
model: whisper-base
output: model
data:
  train:
    - dialect.jsonl
    - {manifest: replay.jsonl, share: 0.3}
  evaluation: test.jsonl
# One script and no punctuation in both sets, so that no update is spent on telling their conventions apart.
text: {script: simplified, punctuation: false}
padding_seconds: 1
steps: 100
batch: {clips: 5}
# Also the output layer. Minutes of speech hold too few of its 51,865 tokens to improve it.
freeze: {parts: decoder.embedding}
optimizer: {rate: 5.0e-5, schedule: linear, clip: 1}
augmentation:
  speed: [0.9, 1.0, 1.1]
  spec_augment: {max_frames: 20}
checkpoints: {every: 100}
runtime: {workers: 0}
