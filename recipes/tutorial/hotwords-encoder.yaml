# Adds the encoder's hotword module to the model of hotwords-prompt.yaml. See docs/hotwords.md.
model: model-prompt
output: model-hotwords
data:
  train: corpus/train.jsonl
  evaluation: [corpus/test.jsonl, corpus/names.jsonl]
hotwords: {method: encoder, respell: 0.6, distractors: 3}
steps: 4000
batch: {seconds: 24}
optimizer: {rate: 1.5e-3, warmup: 0.02, schedule: linear}
loss: {ctc: 0.7}
checkpoints: {every: 2000}
runtime: {workers: 0, cache_megabytes: 1200}
