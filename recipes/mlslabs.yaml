# After Mlslabs, second in ChinaVoices 2026 transcription: FireRedASR2-AED, with staged freezing and
# unfreezing, joint attention and CTC loss, and the hard dialects oversampled.
#
#   fangyan data split CORPUS -o data
#   accelerate launch --multi_gpu -m fangyan train recipes/mlslabs.yaml
#
# Where it departs from the published method:
# - The organisers' paper names the techniques but gives no values, so every number here is our choice.
# - So is the order of the stages: the decoder first, then the encoder's upper layers, then all. They are one run.
# - The hard dialects are the five with the highest mean CER over the challenge's top three systems.
#   Each must be in the data, or be taken out of sampling.oversample.
model: firered-asr2-aed
output: ../runs/mlslabs
data:
  train: ../data/train.jsonl
  validation: ../data/dev.jsonl
  evaluation: ../data/test.jsonl
epochs: 6
dropout: 0.1
text: {script: simplified}
freeze:
  - {parts: encoder, until: 0.15}
  - {parts: [stem, "encoder.blocks.[0-7]"], until: 0.4}
loss: {ctc: 0.3}
sampling:
  oversample: {kejia: 3, chaoshan: 2.5, shan1xi: 2, wuyu: 2, minnan: 2}
augmentation:
  spec_augment: {}
batch: {seconds: 800, accumulate: 2}
optimizer: {rate: 2.0e-5, warmup: 0.05}
checkpoints: {every: 200, average: 3}
runtime: {gradient_checkpointing: true}
