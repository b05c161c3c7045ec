"""From finished trials to the final model. `make.py` carries out what `plan.py` lays down."""
