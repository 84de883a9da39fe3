"""Runs a pair's program, and then calls what it compiled again, with fresh inputs."""

import ast
from typing import NamedTuple

import torch
from torch.utils._pytree import tree_leaves

CALLS = 3


class Call(NamedTuple):
    """What the program holds after a call."""

    tensors: dict  # Those of each variable: `result`, and inputs that may have been written to.
    state: dict  # The buffers, parameters and attributes of its modules.


def run(script, path, times=CALLS):
    path.write_text(script)  # Code run from a string would have no lines.
    variables, tree, calls = {"__name__": "example"}, ast.parse(script), []
    for seed in range(times):
        torch.manual_seed(seed)
        exec(compile(tree, str(path), "exec"), variables)
        tensors = {name: found for name in variables if (found := _tensors(variables[name]))}
        calls.append(Call(tensors, _state(variables)))
        tree.body = _assignments(tree.body, tensors)
    return calls


def assert_same(actual, expected, tolerance):
    results = [[each.tolist() for each in call.tensors["result"]] for call in expected]
    assert results.count(results[0]) < len(results), "the inputs are not fresh"
    close = {"rtol": tolerance, "atol": tolerance, "check_dtype": False}
    torch.testing.assert_close(
        [call.tensors["result"] for call in actual],
        [call.tensors["result"] for call in expected],
        **close,
    )
    # `inputs` is only what the compiler was shown.
    shared = (actual[0].tensors.keys() & expected[0].tensors.keys()) - {"inputs"}
    for ours, theirs in zip(actual, expected, strict=True):
        both = ({name: call.tensors[name] for name in shared} for call in (ours, theirs))
        torch.testing.assert_close(*both, **close)
    torch.testing.assert_close(_changing(actual), _changing(expected), **close)


def _assignments(statements, names):
    """Those that make tensors. What makes or compiles a model is left out."""
    kept = []
    for statement in statements:
        match statement:
            case ast.With():
                if body := _assignments(statement.body, names):
                    statement.body = body
                    kept.append(statement)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                parts = (ast.Assign([t], v) for t, v in zip(targets, values, strict=True))
                kept += _assignments([ast.copy_location(p, statement) for p in parts], names)
            case ast.Assign([ast.Name() as target] | [ast.Tuple([target, *_])]):
                kept += [statement] if target.id in names else []
    return kept


def _tensors(value):
    leaves = (leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor))
    return [leaf.detach().to_dense().clone() for leaf in leaves]


def _state(variables):
    """By path. A compiled module's own copy takes the place of the original's."""
    state = {}
    for name in ("model", "compiled"):
        root = getattr(variables.get(name), "_orig_mod", variables.get(name))
        for path, module in root.named_modules() if isinstance(root, torch.nn.Module) else ():
            for key, value in (vars(module) | module._buffers | module._parameters).items():
                if isinstance(value, torch.Tensor | int | float):
                    state[path, key] = torch.as_tensor(value).detach().clone()
    return state


def _changing(calls):
    values = {key: [call.state[key] for call in calls] for key in calls[0].state}
    return {k: v for k, v in values.items() if not all(torch.equal(each, v[0]) for each in v)}
