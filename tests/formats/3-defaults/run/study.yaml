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
preprocess: {numeric: piecewise}
metric: log_loss
direction: minimize
model:
  hidden_layer_sizes: [3]
  solver: adam
  schedule: cosine
  early_stopping: true
  max_iter: 4
  n_iter_no_change: 20
  averaging: 0.15
space:
  learning_rate: {low: 0.0003, high: 0.03, scale: log, type: float}
  l2: {low: 1e-06, high: 0.1, scale: log, type: float, or: 0.0}
  batch_size: [8, 16, 32, 64]
  momentum: {low: 0.5, high: 0.98, scale: near-one, type: float}
  dropout: {low: 0, high: 0.5, scale: linear, type: float}
  input_noise: {low: 0, high: 0.2, scale: linear, type: float}
  weight_decay: {low: 0.01, high: 3, scale: log, type: float, or: 0.0}
  scaling_rate: {low: 3, high: 48, scale: log, type: float, or: 0.0}
  activation: [relu, silu, mish]
  dropout_schedule: [constant, cosine]
  embedding_size: [0, 4, 8]
  n_bins: [0, 6, 12, 24]
  periodic: [0, 8]
  periodic_scale:
    when: {periodic: 8}
    low: 0.05
    high: 5
    scale: log
    type: float
search:
  sampler: auto
  pruner: {name: median, startup: 5, warmup: 2}
  trials: 2
  start:
  - {learning_rate: 0.0059, l2: 0, batch_size: 16, momentum: 0.8, dropout: 0, input_noise: 0.03, 
      weight_decay: 0.021, scaling_rate: 3, activation: relu, dropout_schedule: constant, 
      embedding_size: 0, n_bins: 24, periodic: 0}
  - {learning_rate: 0.0012, l2: 0, batch_size: 16, momentum: 0.9, dropout: 0, input_noise: 0, 
      weight_decay: 0.097, scaling_rate: 6, activation: relu, dropout_schedule: cosine, 
      embedding_size: 4, n_bins: 0, periodic: 0}
  - {learning_rate: 0.006, l2: 0, batch_size: 16, momentum: 0.5, dropout: 0, input_noise: 0.1, 
      weight_decay: 0.16, scaling_rate: 12, activation: relu, dropout_schedule: cosine, 
      embedding_size: 0, n_bins: 24, periodic: 0}
  - {learning_rate: 0.0053, l2: 0, batch_size: 32, momentum: 0.9, dropout: 0.35, input_noise: 0, 
      weight_decay: 0.019, scaling_rate: 12, activation: silu, dropout_schedule: cosine, 
      embedding_size: 0, n_bins: 0, periodic: 8, periodic_scale: 0.12}
  - {learning_rate: 0.0059, l2: 0, batch_size: 16, momentum: 0.8, dropout: 0, input_noise: 0.03, 
      weight_decay: 0.018, scaling_rate: 3, activation: relu, dropout_schedule: cosine, 
      embedding_size: 8, n_bins: 24, periodic: 0}
  - {learning_rate: 0.007, l2: 0, batch_size: 32, momentum: 0.95, dropout: 0, input_noise: 0.1, 
      weight_decay: 0.097, scaling_rate: 12, activation: relu, dropout_schedule: constant, 
      embedding_size: 0, n_bins: 0, periodic: 0}
  - {learning_rate: 0.0039, l2: 0, batch_size: 16, momentum: 0.8, dropout: 0.1, input_noise: 0, 
      weight_decay: 0.11, scaling_rate: 12, activation: relu, dropout_schedule: cosine, 
      embedding_size: 0, n_bins: 0, periodic: 8, periodic_scale: 1}
  - {learning_rate: 0.007, l2: 0, batch_size: 16, momentum: 0.8, dropout: 0, input_noise: 0.1, 
      weight_decay: 0.14, scaling_rate: 12, activation: relu, dropout_schedule: constant, 
      embedding_size: 0, n_bins: 24, periodic: 8, periodic_scale: 0.17}
  - {learning_rate: 0.0014, l2: 0.00014, batch_size: 32, momentum: 0.8, dropout: 0, input_noise: 0.1,
    weight_decay: 0.067, scaling_rate: 3, activation: relu, dropout_schedule: cosine, embedding_size: 
      4, n_bins: 0, periodic: 8, periodic_scale: 0.25}
  - {learning_rate: 0.003, l2: 0.0001, batch_size: 32, momentum: 0.9, dropout: 0.2, input_noise: 0, 
      weight_decay: 0, scaling_rate: 0, activation: relu, dropout_schedule: cosine, embedding_size: 
      4, n_bins: 6, periodic: 8, periodic_scale: 2}
  - {learning_rate: 0.02, l2: 0, batch_size: 16, momentum: 0.9, dropout: 0, input_noise: 0, 
      weight_decay: 0.17, scaling_rate: 24, activation: relu, dropout_schedule: constant, 
      embedding_size: 0, n_bins: 24, periodic: 0}
  - {learning_rate: 0.0027, l2: 0.00014, batch_size: 32, momentum: 0.9, dropout: 0.1, input_noise: 
      0.1, weight_decay: 0.025, scaling_rate: 24, activation: mish, dropout_schedule: cosine, 
      embedding_size: 0, n_bins: 6, periodic: 0}
  - {learning_rate: 0.007, l2: 0, batch_size: 16, momentum: 0.5, dropout: 0, input_noise: 0.03, 
      weight_decay: 0.14, scaling_rate: 12, activation: relu, dropout_schedule: cosine, 
      embedding_size: 4, n_bins: 24, periodic: 8, periodic_scale: 0.17}
  - {learning_rate: 0.0026, l2: 0, batch_size: 64, momentum: 0.9, dropout: 0, input_noise: 0.03, 
      weight_decay: 2.1, scaling_rate: 0, activation: relu, dropout_schedule: constant, 
      embedding_size: 4, n_bins: 24, periodic: 0}
  - {learning_rate: 0.003, l2: 0.0001, batch_size: 32, momentum: 0.9, dropout: 0.1, input_noise: 0, 
      weight_decay: 0, scaling_rate: 6, activation: relu, dropout_schedule: constant, embedding_size: 
      0, n_bins: 24, periodic: 0}
  - {learning_rate: 0.007, l2: 0, batch_size: 32, momentum: 0.95, dropout: 0, input_noise: 0.1, 
      weight_decay: 0.093, scaling_rate: 12, activation: relu, dropout_schedule: constant, 
      embedding_size: 0, n_bins: 0, periodic: 0}
  - {learning_rate: 0.0047, l2: 0, batch_size: 8, momentum: 0.9, dropout: 0, input_noise: 0, 
      weight_decay: 0.34, scaling_rate: 12, activation: silu, dropout_schedule: constant, 
      embedding_size: 0, n_bins: 12, periodic: 0}
  - {learning_rate: 0.0054, l2: 0, batch_size: 32, momentum: 0.8, dropout: 0.1, input_noise: 0, 
      weight_decay: 0.11, scaling_rate: 12, activation: relu, dropout_schedule: cosine, 
      embedding_size: 0, n_bins: 24, periodic: 0}
  - {learning_rate: 0.0013, l2: 0, batch_size: 16, momentum: 0.9, dropout: 0, input_noise: 0, 
      weight_decay: 0.077, scaling_rate: 6, activation: silu, dropout_schedule: cosine, 
      embedding_size: 8, n_bins: 6, periodic: 0}
  - {learning_rate: 0.0018, l2: 0, batch_size: 64, momentum: 0.95, dropout: 0.35, input_noise: 0.03, 
      weight_decay: 0.16, scaling_rate: 12, activation: relu, dropout_schedule: cosine, 
      embedding_size: 0, n_bins: 0, periodic: 8, periodic_scale: 0.52}
  workers: 1
  reproducible: false
final: ensemble
refit: train
