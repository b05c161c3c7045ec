"""Train a small network on scikit-learn's digits."""

import argparse

import torch
from sklearn.datasets import load_digits
from torch import nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--width", type=int, default=32)
parser.add_argument("--epochs", type=int, default=30)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

torch.manual_seed(args.seed)
pixels, digits = map(torch.tensor, load_digits(return_X_y=True))
pixels = pixels.float() / 16
model = nn.Sequential(nn.Linear(64, args.width), nn.ReLU(), nn.Linear(args.width, 10))
optimizer = torch.optim.SGD(model.parameters(), args.lr, momentum=0.9)

best = float("inf")
for epoch in range(1, args.epochs + 1):
    for batch in torch.randperm(1400).split(32):
        loss = nn.functional.cross_entropy(model(pixels[batch]), digits[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    with torch.no_grad():
        val_loss = nn.functional.cross_entropy(model(pixels[1400:]), digits[1400:]).item()
    best = min(best, val_loss)
    print(f"epoch {epoch} loss={loss:.4f} val_loss={val_loss:.4f} best_val_loss={best:.4f}")
