name: stored
data: {path: rows.csv.gz, target: outcome, drop: [spend]}
validation: {folds: 2}
estimator: sklearn.ensemble.GradientBoostingClassifier
model: {n_estimators: 3}
space:
  max_depth: {low: 1, high: 8}
search: {trials: 3, workers: 1}
