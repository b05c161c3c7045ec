name: churn
seed: 0
directory: ../../code
data:
  path: 
    ../files/5dafd7df154bf70c2b01a14ca9e15c41abbf7c86e1a8763bed386ebfbb2777db/rows.csv.gz
  target: outcome
  task: classification
  drop: [spend, joined]
  test: 0.2
  kinds: {}
  missing: []
  not_missing: []
validation: {folds: 2, shuffle: true}
preprocess: {numeric: standard}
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
  learning_rate: 0.003
  batch_size: 32
  momentum: 0.9
  dropout: 0.1
  scaling_rate: 6.0
space:
  l2: [0, 0.01, 0.1]
search:
  sampler: tpe
  pruner: {name: median, startup: 5, warmup: 2}
  trials: 2
  start: []
  workers: 1
  reproducible: false
final: best
