name: stored
command: [sh, trial.sh, "{x}", "{env:STORED_KEY}"]
metric: loss
direction: minimize
space: {x: [1, 2]}
search: {trials: 2, workers: 1}
