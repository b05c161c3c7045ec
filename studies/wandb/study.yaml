# From the W&B sweep sweep.yml. Keep this file where the sweep was run.
name: wandb-digits
command:
  - env
  - "WANDB_MODE=offline"
  - "WANDB_ERROR_REPORTING=false"
  - "WANDB_X_DISABLE_STATS=true"
  - "WANDB_X_DISABLE_MACHINE_INFO=true"
  - "WANDB_SWEEP_ID=hpsearch"
  - "WANDB_SWEEP_PARAM_PATH={wandb_config_file}"
  - python
  - train.py
  - "--lr={lr:python}"
  - "--width={width:python}"
metric: val_loss
direction: minimize
space:
  lr: {low: 1e-05, high: 0.1, scale: log, type: float}
  width: [16, 32, 64]
search:
  sampler: random
  trials: 10
  pruner: {name: bands, bands: [3, 9, 27, 81, 243, 729, 2187, 6561, 19683, 59049, 177147, 531441, 1594323, 4782969], eta: 3, strict: true}
  workers: 1
