"""Train a small network on scikit-learn's digits, as a run of a W&B sweep."""

import wandb
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier

with wandb.init(project="digits", config={"lr": 0.001, "width": 32, "epochs": 27}) as run:
    X, y = load_digits(return_X_y=True)
    model = MLPClassifier([wandb.config.width], learning_rate_init=wandb.config.lr, batch_size=16)
    for epoch in range(wandb.config.epochs):
        model.partial_fit(X[:1400] / 16, y[:1400], classes=range(10))
        val_loss = log_loss(y[1400:], model.predict_proba(X[1400:] / 16))
        wandb.log({"epoch": epoch, "train_loss": model.loss_, "val_loss": val_loss})
    run.summary["val_accuracy"] = model.score(X[1400:] / 16, y[1400:])
