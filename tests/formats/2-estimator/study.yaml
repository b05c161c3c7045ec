name: stored
data: {path: rows.csv.gz, target: spend, drop: [outcome, note, shop, exposure]}
estimator: sklearn.linear_model.Ridge
space:
  alpha: {low: 0.1, high: 9.0}
search: {trials: 2, workers: 1}
