name: stored
seed: 0
directory: ..
command: [sh, trial.sh, '{x}']
metric: loss
direction: minimize
model: {}
space:
  x: {low: 0.1, high: 1.0, scale: linear, type: float}
search:
  sampler: tpe
  pruner: {name: median, startup: 5, warmup: 2}
  trials: 3
  start: []
  workers: 1
  reproducible: false
final: none
