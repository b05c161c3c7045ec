name: stored
seed: 0
directory: ..
data:
  path: rows.csv.gz
  target: spend
  task: regression
  drop: [outcome, shop]
  test: 0.2
  kinds: {}
  missing: []
  not_missing: []
validation: {folds: 2, shuffle: true, time: joined}
preprocess: {numeric: standard, trend: false}
metric: root_mean_squared_error
direction: minimize
model:
  hidden_layer_sizes: [3]
  solver: adam
  schedule: cosine
  early_stopping: true
  max_iter: 6
  n_iter_no_change: 20
  averaging: 0.15
  l2: 0.0001
  batch_size: 32
  momentum: 0.9
  dropout: 0.1
  scaling_rate: 6.0
space:
  learning_rate: {low: 0.01, high: 0.1, scale: log, type: float}
search:
  sampler: auto
  pruner: {name: median, startup: 5, warmup: 2}
  trials: 2
  start: []
  workers: 1
  reproducible: false
final: compact
refit: all
