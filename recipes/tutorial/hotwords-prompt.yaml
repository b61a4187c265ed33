# Teaches the tutorial model's decoder to read a list of hotwords. See docs/hotwords.md.
model: model
output: model-prompt
data:
  train: corpus/train.jsonl
  evaluation: [corpus/test.jsonl, corpus/names.jsonl]
hotwords: {method: prompt}
freeze: {parts: [encoder, ctc]}
steps: 1500
batch: {seconds: 24}
optimizer: {rate: 2.0e-3, warmup: 0.02, schedule: linear, muon: true}
loss: {dialect: 3}
checkpoints: {every: 1500}
runtime: {workers: 0, cache_megabytes: 1200}
