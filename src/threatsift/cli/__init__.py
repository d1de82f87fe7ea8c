"""The `threatsift` command. This is the only layer that prints or exits.

Command modules import the heavy libraries inside their functions, so that `--help` stays quick.
"""

import atexit
import gc
import os
import signal
import sys
from typing import Annotated

import typer

from threatsift._util.compiler import compile_notices
from threatsift._util.faults import describe_fault
from threatsift._util.memory import share_freed_memory
from threatsift._util.version import __version__
from threatsift.cli import standard_error
from threatsift.cli.commands import (
    audit,
    calibrate,
    cases,
    compile,
    evaluate,
    flows,
    hunt,
    mark,
    models,
    reproduce,
    scan,
    serve,
    train,
    watch,
)
from threatsift.cli.config import ConfiguredCommand
from threatsift.cli.console import EXIT_TROUBLE, complain, discard_output, explain_compiling
from threatsift.errors import ThreatsiftError

_EXTRAS = dict.fromkeys(
    ("sklearn", "scipy", "imblearn", "xgboost", "optuna", "niapy", "gensim", "torch", "onnx", "matplotlib"), "train"
) | {"huggingface_hub": "sentences", "tokenizers": "sentences", "distributed": "cluster"}
_EXTRAS |= dict.fromkeys(("fastapi", "starlette", "pydantic", "uvicorn"), "serve")

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    scan.scan,
    watch.watch,
    cases.cases,
    mark.mark,
    serve.serve,
    hunt.hunt,
    flows.flows,
    audit.audit,
    train.train,
    evaluate.evaluate,
    calibrate.calibrate,
    reproduce.reproduce,
    models.models,
    compile.compile,
):
    app.command(cls=ConfiguredCommand)(command)


def _show_version(context: typer.Context, wanted: bool) -> None:
    if wanted and not context.resilient_parsing:
        print(f"threatsift {__version__}")
        raise typer.Exit


@app.callback()
def _declare_options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Find threats in network traffic, logs, mail, web pages and git histories, and say why.

    Exit status: 0 no alert; 1 alerts; 2 wrong usage, or an input that could not be read in full.
    """


def main() -> None:
    """Run the command line, and turn every error into one line and an exit status."""
    standard_error.make_lossy()
    # As an exception, so that unfinished output files are removed on the way out.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    # After each small matrix product, OpenBLAS's threads would spin, and take a core from the scan.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    share_freed_memory()
    # Importing makes many objects and little garbage, and at exit none needs collecting.
    gc.set_threshold(250_000)
    atexit.register(gc.freeze)
    try:
        with compile_notices.listen(lambda kernel_name: explain_compiling()):
            app(prog_name="threatsift")
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        if package not in _EXTRAS:
            complain(describe_fault(error))
            sys.exit(EXIT_TROUBLE)
        complain(
            f'this needs {package}, from the {_EXTRAS[package]} extra: pip install ".[{_EXTRAS[package]}]" in a clone'
        )
        sys.exit(EXIT_TROUBLE)
    except (ThreatsiftError, OSError, MemoryError) as error:
        if isinstance(error, OSError) and error.filename:
            complain(f"{error.filename}: {error.strerror}")
        else:
            complain("out of memory" if isinstance(error, MemoryError) else str(error))
        if isinstance(error, OSError) and sys.stdout:
            discard_output()
        sys.exit(EXIT_TROUBLE)
    except (SystemExit, KeyboardInterrupt):
        raise
    except BaseException as error:  # Python would exit with 1, which means alerts
        complain(describe_fault(error))
        sys.exit(EXIT_TROUBLE)
