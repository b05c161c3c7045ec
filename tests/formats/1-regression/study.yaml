name: stored
data: {path: rows.csv.gz, target: spend, drop: [outcome]}
validation: {folds: 2, time: joined}
model: {hidden_layer_sizes: [3], max_iter: 6}
space:
  learning_rate: {low: 0.01, high: 0.1, scale: log}
search: {trials: 3, workers: 1}
final: best
