"""A difference is given only for outputs that were compared whole."""

import dataclasses
import functools
from collections import deque, namedtuple
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")

from trt_otel.profiling import outputs  # noqa: E402

ONE, TWO = torch.ones(1), torch.full((1,), 2.0)
NAN, INF = float("nan"), float("inf")
Pair, Swapped = namedtuple("Pair", "a b"), namedtuple("Swapped", "b a")


@dataclasses.dataclass(slots=True)
class Slotted:
    a: object
    b: object = None


class Cache:
    def __init__(self, keys):
        self.layers, self.kind, self.itself = [SimpleNamespace(keys=keys)], Cache, self


class Output(dict):
    def __init__(self, extra=None, **items):
        super().__init__(items)
        vars(self).update(items, extra=extra)


def compared(ours, theirs):
    return outputs.compare(outputs.snapshot(ours), outputs.snapshot(theirs))


@pytest.mark.parametrize(
    "holder",
    [
        lambda x: SimpleNamespace(logits=x),
        lambda x: deque([x]),
        lambda x: Pair("same", x),
        lambda x: Output(extra=x),
        lambda x: {"number": x.item()},
        lambda x: x.numpy()[::-1],
        lambda x: x.to_sparse(),
        lambda x: x.long() + 2**60,
        lambda x: torch.nested.nested_tensor([x, x.repeat(2)], layout=torch.jagged),
        Slotted,
        Cache,
    ],
)
def test_a_difference_is_found_wherever_it_is(holder):
    assert compared((ONE, holder(ONE)), (ONE, holder(TWO))) == (1, [])
    assert compared((ONE, holder(TWO)), (ONE, holder(TWO))) == (0, [])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"a": ONE, "b": TWO}, {"b": TWO, "a": ONE}),
        (Pair(ONE, TWO), Swapped(TWO, ONE)),
        (Slotted(ONE, TWO), Output(b=TWO, a=ONE)),
        (Slotted(ONE), {"a": ONE.half()}),
        ([ONE], ONE),
        (torch.tensor([NAN, INF]), torch.tensor([NAN, INF])),
    ],
)
def test_equal_outputs_do_not_differ(ours, theirs):
    assert compared(ours, theirs) == (0, [])


@pytest.mark.parametrize(
    ("ours", "theirs", "note"),
    [
        (torch.tensor([NAN]), ONE, "NaN"),
        (ONE, ONE[0], "shape"),
        (ONE, (ONE, ONE), "number of tensors"),
        ({"secret": ONE}, {"other": ONE}, "keys"),
        ((ONE, "secret"), (ONE, "other"), "output 1 (`str`) is not the same"),
        ((ONE, None), (None, ONE), "is not the same"),
        (None, None, "not compared"),
        ((ONE, iter([ONE])), (TWO, iter([TWO])), "difference in the rest is 1."),
        ((ONE, functools.partial(abs, ONE)), (ONE, ONE), "`partial`, which cannot be read"),
        ((ONE, ONE.to("meta")), (ONE, ONE), "`Tensor`, which cannot be read"),
        (*[functools.reduce(lambda x, _: [x], range(40), ONE)] * 2, "more than 32 levels"),
    ],
)
def test_where_there_is_no_figure_a_note_says_why(ours, theirs, note):
    difference, notes = compared(ours, theirs)
    assert difference is None and note in notes[0] and "secret" not in notes[0]


def test_a_flat_list_is_paired_in_order_and_that_is_said():
    difference, (note,) = compared((ONE, TWO * 2), {"a": ONE, "b": [TWO, None]})
    assert difference == 2 and "paired in order" in note


def test_a_real_model_output_and_its_cache():
    transformers = pytest.importorskip("transformers")

    def output(keys):
        cache = transformers.DynamicCache()
        cache.update(keys.view(1, 1, 1, 1), ONE.view(1, 1, 1, 1), 0)
        return transformers.modeling_outputs.BaseModelOutputWithPast(ONE, cache)

    assert compared(output(ONE), output(TWO)) == (1, [])
