# A W&B sweep, and the study beside it. They need `pip install wandb`, but no account.
#
#     cd studies/wandb && hpsearch import sweep.yml > study.yaml && hpsearch run study.yaml

name: wandb-digits
program: train.py
method: random
run_cap: 10
metric: {name: val_loss, goal: minimize}
early_terminate: {type: hyperband, min_iter: 3}
parameters:
  lr: {distribution: log_uniform_values, min: 1e-5, max: 0.1}
  width: {values: [16, 32, 64]}
