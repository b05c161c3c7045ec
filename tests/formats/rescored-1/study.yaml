name: stored
data: {path: rows.csv.gz, target: y}
estimator: sklearn.linear_model.LogisticRegression
validation: {folds: 2}
space: {C: {low: 0.01, high: 10.0, scale: log}}
search: {trials: 3, workers: 1}
metric: f1
