"""Kernels as plain Python, with the arithmetic that Numba gives them.

`NUMBA_DISABLE_JIT` is not enough: NumPy keeps a byte's arithmetic within the byte, where Numba widens it, and its
records have no attributes. Atheris also learns constants only from comparisons of Python's own integers.
"""

import warnings
from functools import wraps

import numpy as np

from threatsift._util import kernels


def install():
    """Call this before any module with kernels of its own is imported."""
    warnings.filterwarnings("ignore", "overflow encountered", RuntimeWarning)  # as hashes are meant to
    for name, value in list(vars(kernels).items()):
        if isinstance(value, kernels.Kernel):
            setattr(kernels, name, _plain(value.python_function, value.options))
    kernels.Kernel, kernels.int64 = _plain, _int64


def is_installed():
    return kernels.Kernel is _plain


def _int64(value):
    return (int(value) + 2**63) % 2**64 - 2**63


def _plain(function, options):
    @wraps(function)
    def call(*arguments):
        return function(*map(_loaded, arguments))

    return call


def _loaded(value):
    if load := _LOADS.get(type(value)):
        return load(value)
    if isinstance(value, tuple) and np.ndarray in map(type, value):
        return getattr(value, "_make", tuple)(map(_loaded, value))
    return value


def _stored(value, dtype):
    """An integer wraps around to fit."""
    if type(value) in (_Array, _Record):
        return value._data
    if dtype.kind in "iu" and isinstance(value, int | np.integer):
        least = -(dtype.kind == "i") << 8 * dtype.itemsize - 1
        return (int(value) - least) % (1 << 8 * dtype.itemsize) + least
    return value


class _Array:
    def __init__(self, data):
        self._data, self.shape = data, data.shape

    def __len__(self):
        return self.shape[0]

    def __iter__(self):
        return map(_loaded, self._data)

    def __getitem__(self, index):
        return _loaded(self._data[_checked(index)])

    def __setitem__(self, index, value):
        self._data[_checked(index)] = _stored(value, self._data.dtype)


def _checked(index):
    """A negative index passes Numba's bounds checks, and reads from the end. Kernels mean that only by -1."""
    if type(index) is int and index < -1:
        raise IndexError(f"index {index} is negative")
    return index


class _Record:
    def __init__(self, data):
        vars(self)["_data"] = data

    def __getitem__(self, name):
        return _loaded(self._data[name])

    def __setitem__(self, name, value):
        self._data[name] = _stored(value, self._data.dtype[name])

    __getattr__, __setattr__ = __getitem__, __setitem__


_LOADS = {
    np.ndarray: _Array,
    np.void: _Record,
    np.bool_: bool,
    **dict.fromkeys((np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32), int),
}
