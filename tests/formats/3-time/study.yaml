name: stored
data: {path: rows.csv.gz, target: spend, drop: [outcome, shop]}
validation: {time: joined, folds: 2}
preprocess: {numeric: standard}
model: {hidden_layer_sizes: [3], max_iter: 6}
space: {learning_rate: {low: 0.01, high: 0.1, scale: log}}
search: {trials: 2, workers: 1}
final: compact
