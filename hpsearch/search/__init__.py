"""The coordinator, samplers, pruners and storage. Only this package imports Optuna."""

import warnings

# In a notebook without widgets, the progress bar that Optuna imports, and we never use, would warn.
warnings.filterwarnings("ignore", "IProgress not found")

import optuna  # noqa: E402

# Our own progress lines replace Optuna's note on each study that it creates.
optuna.logging.set_verbosity(optuna.logging.WARNING)
