name: stored
seed: 0
directory: ..
data:
  path: rows.csv.gz
  target: outcome
  task: classification
  drop: [spend]
  test: 0.2
  kinds: {}
  missing: []
  not_missing: []
validation: {folds: 2, shuffle: true}
preprocess: {numeric: standard}
metric: log_loss
direction: minimize
constraints:
  weights: {max: 400}
model:
  hidden_layer_sizes: [4]
  solver: adam
  schedule: cosine
  early_stopping: true
  max_iter: 6
  n_iter_no_change: 20
  averaging: 0.15
  learning_rate: 0.003
  batch_size: 32
  momentum: 0.9
  dropout: 0.1
  scaling_rate: 6.0
space:
  l2: [0, 0.01, 0.1, 1]
search:
  sampler: tpe
  pruner: {name: median, startup: 5, warmup: 2}
  trials: 2
  start: []
  workers: 1
  reproducible: false
final: compact
