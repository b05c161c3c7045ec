# Tune a PyTorch script as it is. It needs `pip install torch`.
#
#     hpsearch run studies/pytorch-plain/study.yaml

name: pytorch-plain
command: [python, train.py, "--lr={lr}", "--width={width}", "--seed={seed}"]

# The script prints lines such as: epoch 3 loss=0.2102 val_loss=0.4517 best_val_loss=0.4517
metric: val_loss
direction: minimize

space:
  lr: {low: 1e-4, high: 0.3, scale: log}
  width: [16, 32, 64, 128]

search:
  trials: 20
  seeds: 3  # The best trials run on three fresh seeds, and their means pick the winner.
