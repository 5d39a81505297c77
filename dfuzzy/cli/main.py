"""The group of all commands."""

import atexit
import gc
import sys

import click

import dfuzzy
from dfuzzy.cli.analysis import report, select
from dfuzzy.cli.clustering import fit, predict
from dfuzzy.cli.demo import demo


@click.group(
    commands=[fit, predict, select, report, demo],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(dfuzzy.__version__, prog_name="dfuzzy")
def commands() -> None:
    """Fuzzy c-means, k-means and mean shift on data larger than memory."""


def main() -> None:
    """Run a command. A mistake gets one line, without the usage that click would add."""
    # Searching the libraries' objects for garbage would take a fifth of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        commands.main(prog_name="dfuzzy", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        click.echo(f"Error: {error.format_message()}", err=True)
        sys.exit(error.exit_code)
    except click.Abort:
        click.echo("Interrupted", err=True)
        sys.exit(130)
