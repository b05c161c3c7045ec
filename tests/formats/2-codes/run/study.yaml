name: stored
seed: 0
directory: ..
data:
  path: rows.csv.gz
  target: y
  task: classification
  drop: []
  test: 0.2
  kinds: {}
  missing: []
  not_missing: []
validation: {folds: 2, shuffle: true}
preprocess: {numeric: standard}
estimator: sklearn.linear_model.LogisticRegression
metric: log_loss
direction: minimize
model: {}
space:
  C: {low: 0.01, high: 10.0, scale: log, type: float}
search:
  sampler: tpe
  pruner: {name: median, startup: 5, warmup: 1}
  trials: 3
  start: []
  workers: 1
  reproducible: false
final: best
