"""A small CNN on 2,000 of MNIST's pictures at half their size, for the benchmark `cnn` to tune."""

import math
from functools import cache
from pathlib import Path

import torch
from torch import nn
from torch.nn.functional import avg_pool2d, cross_entropy

from hpsearch.data.io.reading import read_idx

TRAIN, VALIDATION = 2000, 4000
SPACE = {
    "solver": ["sgd", "adam"],
    "lr": {"low": 1e-4, "high": 1, "scale": "log"},
    "momentum": {"low": 0.1, "high": 0.99, "scale": "near-one"},
    "weight_decay": {"low": 1e-6, "high": 0.1, "scale": "log"},
    "dropout": {"low": 0.0, "high": 0.8},
    "batch_size": [64, 128, 256],
    "channels": [4, 8, 12],
    "activation": ["ReLU", "Tanh", "Sigmoid"],
}


@cache
def pictures(folder):
    parts = ("images-idx3", "labels-idx1")
    X, y = (
        read_idx(Path(folder, f"train-{part}-ubyte.gz"))[: TRAIN + VALIDATION] for part in parts
    )
    return avg_pool2d(torch.tensor(X[:, None, 1:-1, 1:-1]) / 128 - 0.25, 2), torch.tensor(y).long()


def train(folder, seed, checkpoint_dir, stop_step, max_steps, **settings):
    (X, y), channels = pictures(folder), settings["channels"]
    lr, momentum, decay = (settings[name] for name in ("lr", "momentum", "weight_decay"))
    torch.manual_seed(seed)
    activation = getattr(nn, settings["activation"])
    model = nn.Sequential(
        *(nn.Conv2d(1, channels, 3, stride=2), activation()),
        *(nn.Conv2d(channels, 2 * channels, 3), activation()),
        *(nn.Flatten(), nn.Dropout(settings["dropout"]), nn.Linear(2 * channels * 4 * 4, 10)),
    )
    if settings["solver"] == "sgd":
        optimizer = torch.optim.SGD(model.parameters(), lr, momentum, weight_decay=decay)
    else:
        optimizer = torch.optim.Adam(model.parameters(), lr, (momentum, 0.999), weight_decay=decay)

    file, done = Path(checkpoint_dir, "last.pt"), 0
    if file.exists():
        weights, state, rng, done = torch.load(file)
        model.load_state_dict(weights)
        optimizer.load_state_dict(state)
        torch.set_rng_state(rng)
    for epoch in range(done + 1, stop_step + 1):
        optimizer.param_groups[0]["lr"] = lr * (1 + math.cos(math.pi * (epoch - 1) / max_steps)) / 2
        model.train()
        for batch in torch.randperm(TRAIN).split(settings["batch_size"]):
            optimizer.zero_grad()
            cross_entropy(model(X[batch]), y[batch]).backward()
            optimizer.step()
        with torch.no_grad():
            loss = cross_entropy(model.eval()(X[TRAIN:]), y[TRAIN:]).item()
        if epoch == stop_step:
            torch.save(
                [model.state_dict(), optimizer.state_dict(), torch.get_rng_state(), epoch], file
            )
        yield {"step": epoch, "val_loss": loss}
