# After Kyoto-Tsinghua, third in ChinaVoices 2026 transcription: FireRedASR2-AED, with a learning rate for each
# layer, an auxiliary CTC loss, and copies of the clips in other voices.
#
#   fangyan data split CORPUS -o data
#   accelerate launch --multi_gpu -m fangyan train recipes/kyoto-tsinghua.yaml
#
# Where it departs from the published method:
# - The organisers' paper names the techniques but gives no values, so every number here is our choice.
# - Rates fall by a constant factor from the top of the encoder, and of the decoder, to the bottom.
# - They converted voices with SeedVC. fangyan converts none: make the copies elsewhere, and list them in
#   data/converted.jsonl with rows such as {"key": "a1-voice2", "audio": "a1-voice2.wav", "original": "a1"}.
model: firered-asr2-aed
output: ../runs/kyoto-tsinghua
data:
  train: {manifest: ../data/train.jsonl, converted: ../data/converted.jsonl}
  validation: ../data/dev.jsonl
  evaluation: ../data/test.jsonl
epochs: 6
dropout: 0.1
text: {script: simplified}
loss: {ctc: 0.2}
sampling: {converted: 0.4}
augmentation:
  spec_augment: {}
batch: {seconds: 800, accumulate: 2}
optimizer: {rate: 4.0e-5, layer_decay: 0.9}
checkpoints: {every: 200, average: 3}
runtime: {gradient_checkpointing: true}
