"""The list of commands, and the options that precede them."""

from typing import Annotated

import typer
from typer import Option

from hpsearch.cli import by_hand, runs, service, studies, tokens

app = typer.Typer(
    help="Hyperparameter search for your own script, for boosted trees or for a neural network.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for _command in (
    studies.init,
    studies.check,
    studies.run,
    by_hand.ask,
    by_hand.tell,
    runs.show,
    runs.compare,
    runs.report,
    runs.dashboard,
    runs.predict,
    runs.evaluate,
    runs.refit,
    runs.export,
    runs.serve_model,
    studies.schema,
    service.serve,
    service.submit,
    service.cancel,
    service.resume,
    service.delete,
    service.pull,
    service.agent,
):
    app.command()(_command)
app.command("list")(service.list_studies)
app.add_typer(tokens.app, name="token")
app.command("import")(studies.import_study)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"hpsearch {version('hpsearch')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Typer reads the options that precede a command from this signature."""
