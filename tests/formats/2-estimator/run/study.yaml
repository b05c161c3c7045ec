name: stored
seed: 0
directory: ..
data:
  path: rows.csv.gz
  target: spend
  task: regression
  drop: [outcome, note, shop, exposure]
  test: 0.2
  kinds: {}
  missing: []
  not_missing: []
validation: {folds: 5, shuffle: true}
preprocess: {numeric: standard}
estimator: sklearn.linear_model.Ridge
metric: root_mean_squared_error
direction: minimize
model: {}
space:
  alpha: {low: 0.1, high: 9.0, scale: linear, type: float}
search:
  sampler: tpe
  pruner: {name: median, startup: 5, warmup: 1}
  trials: 2
  start: []
  workers: 1
  reproducible: false
final: best
