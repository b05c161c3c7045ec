name: stored
seed: 0
directory: ..
data:
  path: rows.csv.gz
  target: spend
  task: regression
  drop: [outcome, shop, joined]
  test: 0.2
  kinds: {}
  missing: []
  not_missing: []
validation: {folds: 2, shuffle: true}
preprocess: {numeric: none}
estimator: sklearn.ensemble.GradientBoostingRegressor
metric: root_mean_squared_error
direction: minimize
model: {n_estimators: 3, n_iter_no_change: 1}
space:
  max_depth: {low: 1, high: 6, scale: linear, type: int}
search:
  sampler: tpe
  pruner: {name: median, startup: 5, warmup: 1}
  trials: 2
  start: []
  workers: 1
  reproducible: false
final: none
