name: stored
data: {path: rows.csv.gz, target: outcome, drop: [spend]}
validation: {folds: 2}
metric: [log_loss, weights]
constraints: {weights: {max: 3000}}
model: {max_iter: 6}
space: {hidden_layer_sizes: [[3], [46, 46]], l2: [0, 0.01]}
search: {trials: 2, workers: 1, start: [{hidden_layer_sizes: [46, 46]}]}
final: ensemble
