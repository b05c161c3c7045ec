seed: 0
epochs: 30
optimizer:
  lr: 0.01
  weight_decay: 0.0001
