# Dialect identification alone: Qwen3-ASR-1.7B learns to reply with a number that stands for the label.
# The clips need no transcripts, and the model that results cannot transcribe.
#
#   fangyan data split CORPUS -o data
#   fangyan train recipes/baseline-label.yaml
#
# The target follows zenava.ai's entry to ChinaVoices 2026. Where it departs from that method:
# - They adapted Qwen3-Omni-30B-A3B, a far larger model.
# - Their codes and settings are not published. These settings are the baseline's, with smaller updates.
model: qwen3-asr-1.7b
output: ../runs/baseline-label
data:
  train: ../data/train.jsonl
  validation: ../data/dev.jsonl
  evaluation: ../data/test.jsonl
epochs: 2
loss: {target: label}
lora: {rank: 8, alpha: 32, dropout: 0.05, parts: language_model}
batch: {clips: 64, seconds: 1920, accumulate: 4}
optimizer: {rate: 1.0e-4, betas: [0.9, 0.95], weight_decay: 0.1, clip: 1.0, warmup: 0.05, schedule: cosine}
checkpoints: {every: 200}
