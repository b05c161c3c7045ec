name: ended
tags: [old]
seed: 0
directory: .
external: true
metric: loss
direction: minimize
model: {}
space:
  x: [1]
search:
  sampler: auto
  pruner: {name: median, startup: 5, warmup: 2}
  trials: 60
  start: []
  reproducible: false
final: none
