# A streaming Dolphin-CN-Dialect model of the 0.1 B size, from scratch (Meng et al., arXiv 2605.08961).
# For the offline variant, delete `streaming`. For 0.4 B, use width 768, 12 heads and 12 + 12 layers.
#
#   fangyan data split CORPUS -o data
#   accelerate launch --multi_gpu -m fangyan train recipes/dolphin.yaml
#
# Where it departs from the published method:
# - The makers' data is not public, so the tokenizer is built from yours, and is not theirs of 18,173 tokens.
# - Every label takes one of the 80 spare dialect slots: there are no province tokens.
# - The temperature, the schedule, the batch size and the truncation are our choices.
# - Time tokens mark the bounds of clips, which a manifest knows, and punctuation is on or off for a whole run.
# - This recipe does not train the hotword module or hotword prompts.
network: {width: 512, heads: 8, layers: 6, decoder_layers: 6}
output: ../runs/dolphin
data:
  train: ../data/train.jsonl
  validation: ../data/dev.jsonl
  evaluation: ../data/test.jsonl
steps: 200000
dropout: 0.1
text: {pieces: 5000}
sampling:
  temperature: 0.5
  join: {probability: 0.2}
augmentation:
  speed: [0.9, 1.0, 1.1]
  spec_augment: {}
batch: {seconds: 3200}
optimizer: {rate: 1.0e-3, warmup: 0.1, schedule: inverse-sqrt}
loss: {ctc: 0.3, label_smoothing: 0.1, timestamps: 0.2}
streaming: {}
checkpoints: {every: 2000, average: 10}
