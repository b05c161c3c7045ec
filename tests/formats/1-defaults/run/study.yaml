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
validation: {folds: 2, shuffle: true}
preprocess: {numeric: piecewise}
metric: log_loss
direction: minimize
model:
  hidden_layer_sizes: [3]
  solver: adam
  schedule: cosine
  early_stopping: true
  max_iter: 200
  n_iter_no_change: 20
  averaging: 0.15
space:
  learning_rate: {low: 0.0003, high: 0.03, scale: log, type: float}
  l2: {low: 1e-06, high: 0.1, scale: log, type: float}
  batch_size: [16, 32, 64]
  momentum: {low: 0.5, high: 0.98, scale: near-one, type: float}
  dropout: {low: 0, high: 0.5, scale: linear, type: float}
  input_noise: {low: 0, high: 0.2, scale: linear, type: float}
search:
  sampler: tpe
  pruner: {name: median, startup: 5, warmup: 8}
  trials: 2
  start:
  - {learning_rate: 0.003, l2: 0.0001, batch_size: 32, momentum: 0.9, dropout: 0.1, input_noise: 0.0}
  - {learning_rate: 0.003, l2: 1e-06, batch_size: 32, momentum: 0.9, dropout: 0.0, input_noise: 0.0}
  - {learning_rate: 0.003, l2: 1e-05, batch_size: 32, momentum: 0.9, dropout: 0.1, input_noise: 0.1}
  - {learning_rate: 0.003, l2: 0.002, batch_size: 32, momentum: 0.9, dropout: 0.3, input_noise: 0.03}
  workers: 1
  reproducible: false
final: best
