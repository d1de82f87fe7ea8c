"""`threatsift compile`."""

from threatsift._util.compiler import compile_notices
from threatsift._util.phrases import format_count
from threatsift.cli import console, options


def compile(config: options.Config = None) -> None:
    """Compile all kernels now, so that no later scan waits for them. Use it in images and services."""
    from threatsift._util.compiler.kernel_cache import prepare_folder
    from threatsift.engine.precompile import list_jobs

    folder = prepare_folder()
    compiled: list[str] = []
    with compile_notices.listen(compiled.append):
        for job in console.track(list_jobs(), "Compiling"):
            job()
    if compiled:
        console.complain(f"compiled {format_count(len(compiled), 'kernel')} into {folder}")
    else:
        console.complain(f"all kernels are already compiled in {folder}")
