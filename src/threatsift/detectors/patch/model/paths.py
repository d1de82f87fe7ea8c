"""What a changed file is for, by its path. This is compiled, so the names are tables of bytes."""

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import int64, kernel

FILE_ROLES = ("source", "test", "document", "other")
SOURCE, TEST, DOCUMENT, OTHER = range(4)


def _pack(words: str) -> Array:
    return np.array([int.from_bytes(word.encode()[-7:]) for word in words.split()])


_C_CODE = _pack("c h cc cpp cxx hh hpp hxx")
_FIRST_CODE = (
    "in inc y l m mm s py pyx js mjs cjs jsx ts tsx vue java jsp kt scala groovy go php "
    "phtml tpl twig html htm vm ftl rb rs cs sh pl lua swift sql"
)
# The suffixes of source code, by the edition of the features.
CODE_SUFFIXES = {
    1: _pack(_FIRST_CODE),
    2: _pack(f"{_FIRST_CODE} erb haml slim rake ru rhtml rl pm cgi ctp jelly svelte ejs hbs jinja j2"),
}
_CODE = CODE_SUFFIXES[2]
_PROSE = _pack("md rst txt adoc man po pod d news changes readme changelog notes authors thanks")
_TESTS = _pack("test tests testing testdata testsuite spec specs fixtures selftests unittest unittests e2e mock mocks")
_DOCUMENTS = _pack("doc docs changes changelog documentation examples")


@kernel
def _is_among(word: int, words: Array) -> bool:
    for other in words:  # noqa: SIM110 (a kernel cannot run a generator)
        if word == other:
            return True
    return False


@kernel
def find_file_role(path: Array) -> tuple[int, bool]:
    """Return a file's role, and whether it is C or C++."""
    return find_role_among(path, _CODE)


@kernel
def find_role_among(path: Array, code_suffixes: Array) -> tuple[int, bool]:
    """Do as `find_file_role` does, with the suffixes of one edition."""
    # Words are packed as their last seven letters.
    word, last, in_tests, in_documents, was_lower = 0, 0, False, False, False
    for at in range(len(path) + 1):
        byte = int64(path[at]) if at < len(path) else 0
        is_letter = 97 <= byte | 32 <= 122 or 48 <= byte <= 57
        if word and (not is_letter or (was_lower and 65 <= byte <= 90)):
            in_tests |= _is_among(word, _TESTS)
            in_documents |= byte == 47 and _is_among(word, _DOCUMENTS)
            word, last = 0, word
        if byte == 9:  # a plain diff has a date after the name
            break
        word, was_lower = (word << 8 | byte | 32) & (1 << 56) - 1 if is_letter else 0, byte >= 97
    if in_tests:
        return TEST, False
    if in_documents or _is_among(last, _PROSE):
        return DOCUMENT, False
    is_c = _is_among(last, _C_CODE)
    return SOURCE if is_c or _is_among(last, code_suffixes) else OTHER, is_c
