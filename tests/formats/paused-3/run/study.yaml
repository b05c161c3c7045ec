name: stored
seed: 0
function: trial:loss
metric: loss
direction: minimize
model: {}
space:
  x: [1, 2, 3]
search:
  sampler: auto
  pruner: {name: asha, startup: 5, warmup: 1}
  trials: 3
  steps: 9
  start: []
  workers: 1
  reproducible: false
final: none
