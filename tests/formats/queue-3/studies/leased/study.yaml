name: leased
seed: 0
directory: .
external: true
metric: loss
direction: minimize
model: {}
space:
  x: [1, 2]
search:
  sampler: auto
  pruner: {name: median, startup: 5, warmup: 2}
  trials: 2
  start: []
  reproducible: false
final: none
