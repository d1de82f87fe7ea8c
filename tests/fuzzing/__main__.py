"""python -m tests.fuzzing [--plain] TARGET CORPUS [libFuzzer's options]

Atheris cannot see into compiled kernels. With `--plain` they run as Python, so that it can grow the corpus by what they
do. Without it they run as they are shipped, with Numba's bounds checks on, from the same corpus.
"""

import argparse
import inspect
import os
import sys
from pathlib import Path
from random import Random

import atheris

from tests.fuzzing import plain_kernels

_READERS = (
    "threatsift.inputs.",
    "threatsift.traffic.",
    "threatsift.detectors.page.",
    "threatsift.triage.",
    "threatsift.server.scanning.",
)
_LIBRARIES = ("tarfile", "zipfile", "email.feedparser", "email.message")


def instrument_readers():
    """Function by function, since Numba cannot compile what atheris has instrumented."""
    for name, module in list(sys.modules.items()):
        if name.startswith(_READERS + _LIBRARIES):
            own = [value for value in vars(module).values() if getattr(value, "__module__", None) == name]
            members = [member for kind in filter(inspect.isclass, own) for member in vars(kind).values()]
            candidates = [getattr(each, "__func__", each) for each in (*own, *members)]
            for function in set(map(inspect.unwrap, filter(inspect.isfunction, candidates))):
                if function.__code__.co_filename == module.__file__:
                    atheris.instrument_func(function)


def mutator_from(corpus):
    """The fuzzer would discard the inputs that differ only inside compiled kernels, which are the ones that matter."""
    grown = [path.read_bytes() for path in sorted(corpus.iterdir())]

    def mutate(data, most_bytes, seed):
        random = Random(seed)
        return atheris.Mutate((random.choice(grown) if random.random() < 0.8 else data)[:most_bytes], most_bytes)

    return mutate


def main():
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("--plain", action="store_true")
    parser.add_argument("target")
    parser.add_argument("corpus", type=Path)
    arguments, options = parser.parse_known_args()
    if arguments.plain:
        plain_kernels.install()
    elif os.environ.get("NUMBA_BOUNDSCHECK") != "1":
        sys.exit("set NUMBA_BOUNDSCHECK=1")
    from tests.fuzzing.targets import TARGETS, raising_faults

    check, seeds = TARGETS[arguments.target]
    arguments.corpus.mkdir(parents=True, exist_ok=True)
    with raising_faults():
        for number, seed in enumerate(seeds()):
            check(seed)  # which also imports the readers and compiles the kernels, before any run is timed
            (arguments.corpus / f"seed-{number}").write_bytes(seed)
        instrument_readers()
        usual = ["-timeout=60", "-max_len=8192", "-len_control=0", f"-artifact_prefix={arguments.corpus}-"]
        mutator = {} if arguments.plain else {"custom_mutator": mutator_from(arguments.corpus)}
        atheris.Setup([sys.argv[0], str(arguments.corpus), *usual, *options], check, **mutator)
        atheris.Fuzz()


main()
