"""The arguments that several commands take, and how they speak to the user."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hpsearch.utils.terminal import printable

StudyFile = Annotated[Path, Argument(metavar="STUDY.yaml", help="The study file.")]
RunPath = Annotated[
    Path, Argument(metavar="RUN", help="A run folder, or the study file that made it.")
]
DataFile = Annotated[
    Path, Argument(metavar="DATA", help="A CSV, TSV, Parquet, Excel or .npz file, or pictures.")
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY.PATH=VALUE", help="Change one key of the study. Repeatable."),
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet.")]
TimeLimit = Annotated[
    str | None, Option(metavar="TIME", help="For the whole command, such as 90s or 2m.")
]
Mlflow = Annotated[
    str | None, Option(metavar="URI", help="Log each study and its trials to this MLflow.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Trusted = Annotated[
    list[str] | None, Option(metavar="TYPE", help="Let the model hold this type. Repeatable.")
]
Host = Annotated[str, Option(help="The address to listen on.")]
Port = Annotated[int, Option(min=0, max=65535, help="The port to listen on. 0 is any free one.")]


def tell(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
