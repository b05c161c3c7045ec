# Tune a Hydra application as it is. It needs `pip install hydra-core`.
#
#     hpsearch run studies/hydra/study.yaml

name: hydra
command:
  - python
  - train.py
  - "optimizer.lr={optimizer.lr}"
  - "optimizer.weight_decay={optimizer.weight_decay}"
  - "seed={seed}"
  - "hydra.run.dir='{trial_dir}'"  # Or trials that start in the same second would share a folder.

# The application logs lines such as: [...][__main__][INFO] - Epoch 3 | val/loss: 0.4517
metric: val/loss
direction: minimize

space:
  optimizer.lr: {low: 1e-4, high: 1, scale: log}
  optimizer.weight_decay: {low: 1e-6, high: 0.1, scale: log}

search:
  trials: 20
