# The same search, with train.py's function. Each worker imports PyTorch only once:
#
#     hpsearch run studies/pytorch/function.yaml

name: cnn-function

function: train.train

metric: val_loss
direction: minimize

space:
  lr: {low: 1e-4, high: 1, scale: log}
  momentum: {low: 0.1, high: 0.99, scale: near-one}
  weight_decay: {low: 1e-6, high: 0.1, scale: log}
  dropout: {low: 0.0, high: 0.8}

search:
  trials: 27
  steps: 27
  pruner: asha
