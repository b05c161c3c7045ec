name: stored
seed: 0
directory: ..
function: trial:loss
metric: loss
direction: minimize
model: {}
space:
  x: {low: -1.0, high: 1.0, scale: linear, type: float}
  shape: [flat, steep]
search:
  sampler: auto
  pruner: {name: median, startup: 5, warmup: 2}
  trials: 3
  start: []
  workers: 1
  reproducible: false
final: none
