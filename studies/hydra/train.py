"""Fit a logistic regression to scikit-learn's digits by SGD, with its settings from Hydra."""

import logging

import hydra
from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig
from sklearn.datasets import load_digits
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss

log = logging.getLogger(__name__)
DEFAULTS = {"seed": 0, "epochs": 30, "optimizer": {"lr": 0.01, "weight_decay": 0.0001}}
ConfigStore.instance().store("config", DEFAULTS)


@hydra.main(version_base=None, config_name="config")
def main(cfg: DictConfig) -> None:
    X, y = load_digits(return_X_y=True)
    model = SGDClassifier(
        "log_loss",
        learning_rate="constant",
        eta0=cfg.optimizer.lr,
        alpha=cfg.optimizer.weight_decay,
        random_state=cfg.seed,
    )
    for epoch in range(cfg.epochs):
        model.partial_fit(X[:1400] / 16, y[:1400], classes=range(10))
        loss = log_loss(y[1400:], model.predict_proba(X[1400:] / 16))
        log.info("Epoch %d | val/loss: %.4f", epoch, loss)


if __name__ == "__main__":
    main()
