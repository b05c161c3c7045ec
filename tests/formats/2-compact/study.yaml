name: stored
data: {path: rows.csv.gz, target: outcome, drop: [spend]}
validation: {folds: 2}
constraints: {weights: {max: 400}}
model: {hidden_layer_sizes: [4], max_iter: 6}
space: {l2: [0, 0.01, 0.1, 1]}
search: {trials: 2, workers: 1}
final: compact
