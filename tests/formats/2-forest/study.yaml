name: stored
data: {path: rows.csv.gz, target: outcome, drop: [spend, joined]}
validation: {folds: 2}
estimator: sklearn.ensemble.RandomForestClassifier
model: {n_estimators: 2}
space: {max_depth: {low: 1, high: 6}}
search: {trials: 2, workers: 1}
