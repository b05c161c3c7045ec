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
preprocess: {numeric: auto}
estimator: [network, hist_gradient_boosting]
metric: log_loss
direction: minimize
model:
  network:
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
  hist_gradient_boosting: {max_iter: 3}
space:
  network:
    learning_rate: {low: 0.01, high: 0.1, scale: log, type: float}
  hist_gradient_boosting:
    learning_rate: {low: 0.1, high: 0.3, scale: linear, type: float}
search:
  sampler: auto
  pruner: {name: median, startup: 5}
  trials: 2
  start: []
  workers: 1
  reproducible: false
final: ensemble
refit: train
