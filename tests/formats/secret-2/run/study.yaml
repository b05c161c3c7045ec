name: stored
seed: 0
directory: ..
command: [sh, trial.sh, '{x}', '{env:STORED_KEY}']
metric: loss
direction: minimize
model: {}
space:
  x: [1, 2]
search:
  sampler: tpe
  pruner: {name: median, startup: 5, warmup: 2}
  trials: 2
  start: []
  workers: 1
  reproducible: false
final: none
