name: stored
data: {path: rows.csv.gz, target: outcome, drop: [spend, joined]}
validation: {folds: 2}
preprocess: {numeric: standard}
model: {hidden_layer_sizes: [3], max_iter: 4}
space: {learning_rate: {low: 0.01, high: 0.1, scale: log}}
search: {trials: 500, workers: 1}
final: best
