"""The `hdpm` command. Each subcommand imports its heavy modules only when it runs, to keep start-up quick."""

import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress

import typer

from hdpm_app.cli import (
    cache,
    convert,
    count,
    demo,
    detect,
    evaluate,
    export,
    gui,
    inspect,
    report,
    review,
    runs,
    train,
    tree,
    weights,
)
from hdpm_app.cli.output import INTERRUPTED, MISTAKE, complain, note, set_up_streams
from hdpm_core.base.errors import HdpmError, Stopped
from hdpm_core.base.files import cache_folder, write_file

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    gui.gui,
    demo.demo,
    inspect.inspect,
    train.train,
    runs.runs,
    tree.tree,
    evaluate.evaluate,
    detect.detect,
    count.count,
    export.export,
    review.review,
    report.report,
    convert.convert,
    cache.cache,
    weights.weights,
):
    app.command()(_command)


@app.callback(invoke_without_command=True)
def _hdpm(context: typer.Context) -> None:
    """Train, inspect and correct Hierarchical Deformable Part Models. With no command, opens the window."""
    if context.invoked_subcommand is None:
        gui.gui()


def main() -> None:
    set_up_streams()
    sys.exit(run())


def run(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    try:
        return app(arguments, prog_name="hdpm", standalone_mode=False) or 0
    except HdpmError as error:
        complain(str(error))
        return MISTAKE
    except typer.TyperException as error:
        complain(_usage_mistake(error))
        return MISTAKE
    except (Stopped, KeyboardInterrupt):
        note("Stopped.")
        return INTERRUPTED
    except Exception as error:
        complain(_unexpected(error))
        return 1


def _usage_mistake(error: typer.TyperException) -> str:
    context = getattr(error, "ctx", None)
    message = getattr(error, "format_message", error.__str__)()
    return f"{' '.join(message.split())} See '{context.command_path if context else 'hdpm'} --help'."


def _unexpected(error: Exception) -> str:
    message = f"Unexpected failure ({type(error).__name__}: {error})."
    log = cache_folder() / "last-error.log"
    with suppress(HdpmError):
        write_file(log, "".join(traceback.format_exception(error)).encode(errors="backslashreplace"))
        message += f" The details are in {log}."
    return message
