name: stored
function: trial:loss
metric: loss
direction: minimize
space:
  x: [1, 2, 3]
search: {trials: 3, workers: 1, steps: 9, pruner: {name: asha, warmup: 1}}
