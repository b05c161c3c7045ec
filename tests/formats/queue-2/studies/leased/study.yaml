name: leased
seed: 0
directory: .
external: true
metric: loss
direction: minimize
model:
  weights: {'0': 1, '1': 5}
space:
  x: [1, 2]
search:
  sampler: tpe
  pruner: {name: median, startup: 5, warmup: 2}
  trials: 60
  start: []
  reproducible: false
final: none
