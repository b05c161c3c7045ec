"""Whether tuning clearly helps in the study that the README runs first.

python -m benchmarks first_study [--seeds N]
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path
from statistics import fmean, median

from ruamel.yaml import YAML

from benchmarks.harness import CHECKOUT, run_command

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=10)
    study = YAML(typ="safe", pure=True).load(CHECKOUT / "studies" / "digits.yaml")
    summaries = []
    for seed in range(parser.parse_args().seeds):
        with tempfile.TemporaryDirectory() as folder:
            summaries.append(run_command(study | {"seed": seed}, Path(folder))[1])
    print("Verdicts:", dict(Counter(each["verdict"]["kind"] for each in summaries)))
    for model in ("untuned", "winner"):
        losses = [each["test"][model]["value"] for each in summaries]
        print(f"Test log loss, {model}: mean {fmean(losses):.3f}, median {median(losses):.3f}.")
