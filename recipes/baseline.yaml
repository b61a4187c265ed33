# The ChinaVoices 2026 baseline: Qwen3-ASR-1.7B learns to write `language Chinese LABEL<asr_text>TEXT`,
# through LoRA on its language model. The audio encoder and the projector stay as they are.
#
#   fangyan data split CORPUS -o data
#   fangyan train recipes/baseline.yaml
#
# Where it departs from the organisers' method:
# - They ran ms-swift with DeepSpeed on four GPUs, 16 clips a pass and 8 passes an update. Here an update has
#   the same 512 clips on any number of GPUs; with four, set batch.accumulate to 8.
# - An update holds clips of like length, and a few fewer than 512 where that makes the updates equal.
# - The frozen weights are kept in float32, and computed with in bfloat16.
# - They do not list the layers that got LoRA. Here it is every linear layer of the language model's blocks.
# - The encoder attends within windows of 8 s, as the makers' code does with FlashAttention but not without.
# - Transcripts are cleaned as in every recipe, and clips over 30 s are skipped.
model: qwen3-asr-1.7b
output: ../runs/baseline
data:
  train: ../data/train.jsonl
  validation: ../data/dev.jsonl
  evaluation: ../data/test.jsonl
epochs: 2
lora: {rank: 8, alpha: 32, dropout: 0.05, parts: language_model}
batch: {clips: 512, seconds: 15360, accumulate: 32}
optimizer: {rate: 1.0e-4, betas: [0.9, 0.95], weight_decay: 0.1, clip: 1.0, warmup: 0.05, schedule: cosine}
checkpoints: {every: 50, choose: last}
