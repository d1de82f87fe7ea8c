"""`threatsift reproduce`."""

from importlib import import_module
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from threatsift.cli import console, options
from threatsift.errors import UsageError
from threatsift.studies import STUDIES


def reproduce(
    study: Annotated[
        str, Argument(metavar="STUDY", autocompletion=lambda: STUDIES, help=f"One of {', '.join(STUDIES)}.")
    ],
    data: Annotated[Path, Option(metavar="DIR", help="The folder with the study's data.", exists=True)],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Gets report.html and results.json.")],
    quick: Annotated[bool, Option("--quick", help="Every model on a small sample, in about two minutes.")] = False,
    tune: Annotated[int | None, Option(metavar="TRIALS", min=1, help="The budget of the study's search.")] = None,
    vectors: options.Vectors = None,
    sentences: Annotated[
        bool, Option("--sentence-embeddings", help="Add them to the page study; this downloads a 90 MB model.")
    ] = False,
    config: options.Config = None,
) -> None:
    """Reproduce a published method. It runs under its paper's protocol and under a stricter one."""
    if study not in STUDIES:
        raise UsageError(f"there is no study {study!r}; choose from {', '.join(STUDIES)}")
    from threatsift.studies.study import Study

    output.mkdir(parents=True, exist_ok=True)
    import_module(f"threatsift.studies.{study.replace('-', '_')}").run(
        data, Study(study, output, quick, console.complain, tune, vectors, sentences)
    )
    print(f"Wrote {output / 'report.html'} and {output / 'results.json'}")
