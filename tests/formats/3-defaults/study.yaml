name: stored
data: {path: rows.csv.gz, target: outcome, drop: [spend]}
validation: {folds: 2}
model: {hidden_layer_sizes: [3], max_iter: 4}
search: {trials: 2, workers: 1}
