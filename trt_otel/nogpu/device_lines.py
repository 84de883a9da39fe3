"""Reads a source file for the lines that insist on the GPU, and those that test the device."""

import ast
import functools
import linecache
import re
from typing import NamedTuple

_IS_ON_THE_GPU = re.compile(r"(?!.*(\bnot\b|cpu|!=)).*cuda|.* != 'cpu'$")
_IS_OFF_THE_GPU = re.compile(r"not .*cuda|.* != 'cuda'$")
_READS_A_DEVICE = re.compile(r".*\.device(\.type)?$")


class Lines(NamedTuple):
    asserting: frozenset[int]
    comparing: frozenset[int]


@functools.lru_cache(maxsize=256)
def of(file: str) -> Lines:
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:  # The file has changed since it was imported.
        return Lines(frozenset(), frozenset())
    asserting: set[int] = set()
    comparing: set[int] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Assert | ast.If) and _insists_on_the_gpu(node):
            asserting.update(range(node.lineno, (node.test.end_lineno or node.lineno) + 1))
        elif isinstance(node, ast.expr) and _tests_a_device(node):
            comparing.add(node.lineno)
    return Lines(frozenset(asserting), frozenset(comparing - asserting))


def _insists_on_the_gpu(node: ast.Assert | ast.If) -> bool:
    if isinstance(node, ast.If) and not isinstance(node.body[0], ast.Raise):
        return False
    pattern = _IS_OFF_THE_GPU if isinstance(node, ast.If) else _IS_ON_THE_GPU
    clauses = node.test.values if isinstance(node.test, ast.BoolOp) else [node.test]
    return any(pattern.match(ast.unparse(clause)) for clause in clauses)


def _tests_a_device(node: ast.expr) -> bool:
    """One tensor's device against another's is no test: they are equal here and on a GPU."""
    is_prefix = isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "startswith"
    if not is_prefix and not isinstance(node, ast.Compare):
        return False
    texts = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
    if any(str(text).partition(":")[0] in ("cuda", "cpu") for text in texts):
        return True
    sides = (
        map(ast.unparse, (node.left, *node.comparators)) if isinstance(node, ast.Compare) else ()
    )
    others = [side for side in sides if not _READS_A_DEVICE.match(side)]
    return len(others) == 1 and others[0].isidentifier() and others[0].isupper()
