"""Studies that tune a program."""
