name: stored
data: {path: rows.parquet, target: y}
estimator: sklearn.linear_model.Ridge
validation: {folds: 2}
space: {alpha: [0.1, 1.0]}
search: {trials: 2, workers: 1}
