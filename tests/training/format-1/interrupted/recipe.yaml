# This run was stopped after its checkpoint at step 2.
output: .
network: {width: 8, heads: 2, layers: 1, decoder_layers: 1, hidden: 8, stem_channels: 2, kernel: 3, merge_kernel: 3}
data: {train: clips.jsonl}
steps: 4
optimizer: {rate: 1.0e-2}
checkpoints: {every: 2, average: 2}
runtime: {device: cpu, precision: float32, workers: 0}
