# Add a dialect to Dolphin from about three hours of transcribed speech, on one GPU.
#
#   fangyan data split my-dialect.jsonl -o data
#   fangyan data split other-dialects.jsonl -o data/replay --test 0
#   fangyan train recipes/add-my-dialect.yaml
#
# Give the clips a `dialect`, such as kejia. A label that Dolphin lacks takes one of its spare slots, and
# characters that it lacks are added. No method was published for this, and the values are starting points.
model: dolphin-cn-small
output: ../runs/my-dialect
data:
  train:
    - ../data/train.jsonl
    # Any labelled speech in the dialects that the model should keep. If only the new one matters, delete
    # both replay sets: the model will then call everything by the new label.
    - {manifest: ../data/replay/train.jsonl, share: 0.4}
  validation: [../data/dev.jsonl, ../data/replay/dev.jsonl]
  evaluation: ../data/test.jsonl
epochs: 15
dropout: 0.1
batch: {seconds: 200}
# Three hours cannot teach the lowest layers anything, and a new label's row starts from nothing.
freeze: {parts: [stem, "encoder.blocks.[0-3]"]}
optimizer: {rate: 5.0e-5, rates: {decoder.output: 10, decoder.embedding: 10, ctc: 5}}
loss: {dialect: 3}
sampling: {temperature: 0.5}
augmentation:
  speed: [0.9, 1.0, 1.1]
  noise: {probability: 0.3}
  reverberation: {probability: 0.2}
  spec_augment: {}
checkpoints: {every: 100, average: 3}
