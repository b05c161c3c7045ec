# Read scikit-learn's 8 × 8 digits from few examples. Moving and turning the pictures in training
# should help, but too much of it blurs them, so the search finds how much.
data: {dataset: digits, test: 0.7}  # 539 pictures to learn from, and enough left to show a gain
validation: {folds: 3}
model: {hidden_layer_sizes: [128, 128]}
space:
  learning_rate: {low: 1e-3, high: 0.03, scale: log}
  augment__shift: {low: 0, high: 1.2}  # in pixels
  augment__rotation: {low: 0, high: 20}  # in degrees
search: {trials: 12, pruner: none}  # distorted pictures are learnt slowly, so early scores mislead
