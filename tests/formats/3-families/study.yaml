name: stored
data: {path: rows.csv.gz, target: outcome, drop: [spend]}
validation: {folds: 2}
estimator: [network, hist_gradient_boosting]
model:
  network: {hidden_layer_sizes: [3], max_iter: 6}
  hist_gradient_boosting: {max_iter: 3}
space:
  network: {learning_rate: {low: 0.01, high: 0.1, scale: log}}
  hist_gradient_boosting: {learning_rate: {low: 0.1, high: 0.3}}
search: {trials: 2, workers: 1}
