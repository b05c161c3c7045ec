"""From typed columns to a data set: its target, its splits and its encoding."""
