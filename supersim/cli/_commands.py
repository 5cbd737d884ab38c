"""The `supersim` program.

A command's module imports nothing heavy until the command runs, so that `--help` is immediate.
"""

import atexit
import gc
import io
import signal
import sys
import threading
import warnings
from typing import Annotated, Any

import typer

import supersim as ss
from supersim.cli._describe import describe, scenarios
from supersim.cli._export import export
from supersim.cli._fit import fit
from supersim.cli._imagine import imagine
from supersim.cli._inspect import inspect
from supersim.cli._render import render
from supersim.cli._run import demo, repeat, run
from supersim.cli._serve import serve
from supersim.cli._train import train
from supersim.core import version

#: New objects between searches for garbage. At Python's 700, they take a tenth of a short command.
_GARBAGE_THRESHOLD = 20_000

app = typer.Typer(
    help="Simulate ecosystems of equations and individuals.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    demo,
    scenarios,
    describe,
    run,
    repeat,
    inspect,
    fit,
    serve,
    render,
    imagine,
    train,
    export,
):
    app.command()(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"supersim {version()}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    is_version_asked: Annotated[
        bool,
        typer.Option(
            "--version", help="Show the version and exit.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Holds the flags of the program itself."""


def _signal_again(lost: Any) -> None:
    """Python drops what is raised inside a finaliser, so a signal that came there is sent again."""
    if number := {SystemExit: signal.SIGTERM, KeyboardInterrupt: signal.SIGINT}.get(lost.exc_type):
        threading.Timer(0.05, signal.raise_signal, [number]).start()
    else:
        sys.__unraisablehook__(lost)


def main() -> None:
    """A user's mistake ends with a message and status 2. What goes to a file is UTF-8."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    hook, sys.unraisablehook = sys.unraisablehook, _signal_again
    thresholds = gc.get_threshold()
    gc.set_threshold(_GARBAGE_THRESHOLD)
    # The searches at exit take another tenth. But a user's code may leave a file for them to close.
    if "--trust" not in sys.argv:
        atexit.register(gc.freeze)
    try:
        app(prog_name="supersim")
    except (ss.ModelError, ss.MemoryLimitError, OSError) as error:
        notes = [] if isinstance(error, MemoryError) else getattr(error, "__notes__", [])
        print(f"Error: {error}", *notes, sep="\n", file=sys.stderr)
        sys.exit(2)
    except SystemExit as end:  # typer turns Ctrl-C into one
        cause: BaseException | None = end
        while cause is not None:
            for note in getattr(cause, "__notes__", ()):
                print(note, file=sys.stderr)
            cause = cause.__context__
        raise
    finally:
        signal.signal(signal.SIGTERM, before)
        sys.unraisablehook = hook
        gc.set_threshold(*thresholds)
