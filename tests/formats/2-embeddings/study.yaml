name: stored
data: {path: rows.csv.gz, target: outcome, drop: [spend]}
validation: {folds: 2}
model: {hidden_layer_sizes: [3], max_iter: 6, activation: mish, periodic: 4, embedding_size: 2}
space: {n_bins: [0, 6], weight_decay: [0.1, 1]}
search: {trials: 2, workers: 1}
final: best
