"""A small CNN on scikit-learn's digits, which can stop at any epoch and go on from its checkpoint.

It knows nothing of hpsearch. Try it alone: python train.py --lr=0.01
"""

import argparse
import math
from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.functional import cross_entropy

digits = load_digits()
X = torch.tensor(digits.images / 8 - 1, dtype=torch.float32)[:, None]
y = torch.tensor(digits.target)
TRAIN, VALIDATION = torch.arange(1200), torch.arange(1200, len(y))


def train(lr, momentum, weight_decay, dropout, seed, checkpoint_dir, stop_step, max_steps):
    torch.manual_seed(seed)
    model = nn.Sequential(
        nn.Conv2d(1, 8, 3),
        nn.ReLU(),
        nn.Conv2d(8, 16, 3),
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(dropout),
        nn.Linear(16 * 4 * 4, 10),
    )
    optimizer = torch.optim.SGD(model.parameters(), lr, momentum, weight_decay=weight_decay)

    file, done = checkpoint_dir and Path(checkpoint_dir, "last.pt"), 0
    if file and file.exists():
        saved = torch.load(file)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        torch.set_rng_state(saved["rng"])
        done = saved["epoch"]

    for epoch in range(done + 1, stop_step + 1):
        # The schedule spans the whole training, wherever this run of it stops.
        optimizer.param_groups[0]["lr"] = lr * (1 + math.cos(math.pi * (epoch - 1) / max_steps)) / 2
        model.train()
        for batch in TRAIN[torch.randperm(len(TRAIN))].split(64):
            optimizer.zero_grad()
            cross_entropy(model(X[batch]), y[batch]).backward()
            optimizer.step()
        with torch.no_grad():
            scores = model.eval()(X[VALIDATION])
        if file:  # Save before reporting, and under another name first, in case of a kill.
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save(state | {"rng": torch.get_rng_state(), "epoch": epoch}, f"{file}.new")
            Path(f"{file}.new").replace(file)
        yield {
            "step": epoch,
            "val_loss": cross_entropy(scores, y[VALIDATION]).item(),
            "val_accuracy": (scores.argmax(1) == y[VALIDATION]).float().mean().item(),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--momentum", type=float, default=0.9)
    parser.add_argument("--weight-decay", type=float, default=1e-4)
    parser.add_argument("--dropout", type=float, default=0.2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--checkpoints", dest="checkpoint_dir")
    parser.add_argument("--epochs", dest="max_steps", type=int, default=27)
    parser.add_argument("--until", dest="stop_step", type=int)
    given = parser.parse_args()
    given.stop_step = given.stop_step or given.max_steps
    for report in train(**vars(given)):
        print(
            "epoch={step} val_loss={val_loss:.5f} val_accuracy={val_accuracy:.4f}".format(**report)
        )
