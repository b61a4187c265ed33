# The tutorial's model, trained to read hotwords in a prompt. See docs/hotwords.md.
output: model-prompt
data:
  train: corpus/train.jsonl
  validation: corpus/dev.jsonl
  evaluation: [corpus/test.jsonl, corpus/names.jsonl]
network:
  width: 128
  heads: 4
  layers: 3
  decoder_layers: 2  # Copying a phrase takes one layer to find the place and one to read on.
  hidden: 256
  stem_channels: 16
  kernel: 15
  merge_kernel: 3
streaming: {min_chunk: 4, max_chunk: 24, full_context: 0.4, truncate_seconds: 0.15}
steps: 6000
batch: {seconds: 24}
# Muon learns several times faster here. The stem's output is scaled up, so its rate is scaled down.
optimizer: {muon: true, rate: 2.5e-3, warmup: 0.02, schedule: linear, weight_decay: 0.05, rates: {stem.out: 0.1}}
loss: {ctc: 0.5, dialect: 3}
hotwords: {method: prompt}
augmentation:
  noise: {probability: 0.15, snr_db: [15, 35]}
  spec_augment: {time_masks: 1, max_frames: 10, band_masks: 1, max_bands: 8}
checkpoints: {every: 2000}
runtime: {workers: 0, cache_megabytes: 1200}
