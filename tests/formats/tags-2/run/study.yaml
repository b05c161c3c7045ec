name: stored
seed: 0
directory: ..
data:
  path: rows.parquet
  target: y
  task: regression
  drop: []
  test: 0.2
  kinds: {}
  missing: []
  not_missing: []
validation: {folds: 2, shuffle: true}
preprocess: {numeric: standard}
estimator: sklearn.linear_model.Ridge
metric: root_mean_squared_error
direction: minimize
model: {}
space:
  alpha: [0.1, 1.0]
search:
  sampler: tpe
  pruner: {name: median, startup: 5, warmup: 1}
  trials: 2
  start: []
  workers: 1
  reproducible: false
final: best
