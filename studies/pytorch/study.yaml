# Tune a PyTorch script. Trials pause early, and the best go on from their checkpoints:
#
#     pip install torch
#     hpsearch run studies/pytorch/study.yaml

name: cnn

command:
  - python3
  - train.py
  - --lr={lr}
  - --momentum={momentum}
  - --weight-decay={weight_decay}
  - --dropout={dropout}
  - --seed={seed}
  - --epochs={max_steps}
  - --until={stop_step}
  - --checkpoints={checkpoint_dir}

# The script prints lines such as: epoch=3 val_loss=0.41200 val_accuracy=0.8945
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
