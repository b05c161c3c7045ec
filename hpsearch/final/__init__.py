"""The final model, from finished trials. `make.py` carries out what `plan.py` lays down."""
