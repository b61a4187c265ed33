# Adds the encoder's hotword module to the tutorial's model. See docs/hotwords.md.
model: model
output: model-encoder
data:
  train: corpus/train.jsonl
  evaluation: [corpus/test.jsonl, corpus/names.jsonl]
hotwords: {method: encoder}
steps: 9000
batch: {seconds: 28}
optimizer: {muon: true, rate: 3e-3, warmup: 0.02, schedule: linear, weight_decay: 0.03}
loss: {ctc: 0.5}
# The frozen model knows these clips by heart. Masks make it as unsure as it is of new ones.
augmentation:
  spec_augment: {time_masks: 1, max_frames: 10, band_masks: 1, max_bands: 8}
checkpoints: {every: 3000}
runtime: {workers: 0, cache_megabytes: 1200}
