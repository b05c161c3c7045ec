name: stored
command: [sh, trial.sh, "{x}"]
metric: loss
direction: minimize
space:
  x: {low: 0.1, high: 1.0}
search: {trials: 3, workers: 1}
