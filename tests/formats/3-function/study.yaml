name: stored
function: trial:loss
metric: loss
direction: minimize
space:
  x: {low: -1.0, high: 1.0}
  shape: [flat, steep]
search: {trials: 3, workers: 1}
