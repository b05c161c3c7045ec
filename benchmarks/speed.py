"""Every ratio of speed to another library, with both times from this one run.

    python benchmarks/speed.py DATA_FOLDER

DATA_FOLDER holds mnist/ and tables/. Each part is also a script of its own. The machine should
have two cores and nothing else to do.
"""

import argparse
from pathlib import Path

import bookkeeping
import pruning
import search
import searchcv
import start_up
import training

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the folder that holds mnist/ and tables/")
    data = parser.parse_args().data
    training.measure(data)
    search.measure(data / "tables")
    searchcv.measure(data / "tables")
    start_up.measure()
    bookkeeping.measure()
    pruning.measure(data / "tables")
