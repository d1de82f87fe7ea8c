"""Running a kernel as Python, with the results that its machine code would give."""

import ast
import inspect
import time
from collections.abc import Callable, Iterator
from functools import cache
from itertools import count
from threading import Lock
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from threatsift._util.jit import memory
from threatsift._util.jit.arithmetic import BUILTINS, NUMPY, OPERATORS, Single, Unsigned, cast_to, kind_of

_ROUNDS_PER_CHECK = 512
_RETURNED = {bool: bool, int: int, Unsigned: int, float: float, Single: float}
# The journal and the deadline belong to one call at a time.
_lock = Lock()
_rounds, _deadline = count(), SimpleNamespace(cpu_s=0.0)


class DeclinedError(Exception):
    """The call needs machine code. It has changed nothing."""


def interpret(function: Callable[..., Any], arguments: tuple[Any, ...], most_s: float) -> Any:
    """Declines after this much CPU time, and at anything that it cannot do exactly, such as a division by zero."""
    with _lock, np.errstate(all="ignore"):
        _deadline.cpu_s = time.thread_time() + most_s
        try:
            return _returned(_translated(function, is_entry=True)(*map(_given, arguments)))
        except Exception as error:
            memory.take_back()
            raise DeclinedError from error
        finally:
            memory.journal.clear()


def _check_time() -> None:
    if not next(_rounds) % _ROUNDS_PER_CHECK and time.thread_time() > _deadline.cpu_s:
        raise TimeoutError


def _paced(items: Any) -> Iterator[Any]:
    """A kernel's outer loop, which gives up when its pace shows that it would end too late."""
    start_s = time.thread_time()
    left_s = _deadline.cpu_s - start_s
    for done, item in enumerate(items, 1):
        yield item
        if not done % _ROUNDS_PER_CHECK:
            spent_s = time.thread_time() - start_s
            # Not at once, because many loops leave early.
            if spent_s > min(left_s / 3, 0.25) and spent_s * len(items) / done > left_s:
                raise TimeoutError


def _given(value: Any) -> Any:
    """An argument or a global, as the kernel is to see it."""
    if isinstance(value, np.ndarray):
        return memory.view_of(value)
    if isinstance(value, np.generic):
        return kind_of(value.dtype)(value)
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_given, value))
    if isinstance(value, ModuleType):
        return NUMPY if value is np else _Module(value)
    if isinstance(value, type) and issubclass(value, np.generic):
        return cast_to(np.dtype(value))
    if hasattr(value, "python_function"):
        return value.shortcut or _translated(value.python_function)
    return Unsigned(value) if type(value) is int and value >= 1 << 63 else value


def _returned(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_returned, value))
    return None if value is None else _RETURNED[type(value)](value)


class _Module:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, _given(getattr(self._module, name)))


@cache
def _translated(function: FunctionType, is_entry: bool = False) -> Any:
    code = function.__code__
    definition = _Translation().visit(ast.parse(inspect.getsource(code)).body[0])
    for statement in definition.body:
        if is_entry and isinstance(statement, ast.For):
            statement.iter = _call("paced", statement.iter)
    scope = {name: _given(function.__globals__[name]) for name in code.co_names if name in function.__globals__}
    helpers = OPERATORS | {"round": _check_time, "paced": _paced}
    scope["__builtins__"] = BUILTINS | {f"_{name}": each for name, each in helpers.items()}
    module = ast.fix_missing_locations(ast.Module([definition], []))
    exec(compile(module, code.co_filename, "exec"), scope)
    return scope[code.co_name]


class _Translation(ast.NodeTransformer):
    """Operators become calls of their `OPERATORS`, and each round of a loop may check the time."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.decorator_list, node.returns = [], None
        for argument in node.args.args:
            argument.annotation = None
        return self.generic_visit(node)

    def visit_For(self, node: ast.For | ast.While) -> ast.AST:
        node.body.insert(0, ast.Expr(_call("round")))
        return self.generic_visit(node)

    visit_While = visit_For

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        return _call(type(node.op).__name__, self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not) or isinstance(node.operand, ast.Constant):
            return self.generic_visit(node)
        return _call(type(node.op).__name__, self.visit(node.operand))

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.AST]:
        target, steps = self.visit(node.target), list[ast.AST]()
        # The target's own expressions are evaluated once, into variables.
        for field in ("value", "slice"):
            if hasattr(target, field):
                steps.append(ast.Assign([ast.Name(f"_target_{field}", ast.Store())], getattr(target, field)))
                setattr(target, field, ast.Name(f"_target_{field}", ast.Load()))
        before = type(target)(**vars(target) | {"ctx": ast.Load()})
        return [*steps, ast.Assign([target], _call(type(node.op).__name__, before, self.visit(node.value)))]


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(f"_{name}", ast.Load()), list(arguments), [])
