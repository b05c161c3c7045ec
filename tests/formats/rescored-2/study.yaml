name: stored
data: {path: rows.csv.gz, target: spend, drop: [outcome, shop, joined]}
validation: {folds: 2}
estimator: sklearn.ensemble.GradientBoostingRegressor
model: {n_estimators: 3, n_iter_no_change: 1}
space: {max_depth: {low: 1, high: 6}}
search: {trials: 2, workers: 1}
final: none
