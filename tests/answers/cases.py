"""Programs whose answer Torch-TensorRT changes at its default settings, and some that it does not.

Each returns what the compiled and the eager form gave. The line at fault ends in `# here`, and
with `fixed` they agree.
"""

from typing import NamedTuple

import torch
import torch_tensorrt
from torch import nn
from torch.nn.functional import scaled_dot_product_attention

from tests.compiler.models import compile_model, torch_compile

CASES, CONTROLS = {}, {}


class Case(NamedTuple):
    run: object
    cause: str
    since: tuple


def case(cause, since=(2, 11)):
    def register(function):
        CASES[function.__name__] = Case(torch.no_grad()(function), cause, since)
        return function

    return register


def control(function):
    CONTROLS[function.__name__] = torch.no_grad()(function)
    return function


def thrice(compiled, eager, *inputs):
    """Each side has its own copy of the inputs, which is returned with its results."""
    sides = ((function, [each.clone() for each in inputs]) for function in (compiled, eager))
    return [([function(*own) for _ in range(3)], own) for function, own in sides]


@case("state_update_dropped")
def counter_in_a_buffer(fixed=False):
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("steps", torch.zeros(4))

        def forward(self, x):
            self.steps.add_(1)  # here
            return (x + self.steps).relu()

    compiled = torch_compile(Counter(), use_distributed_mode_trace=fixed)
    return thrice(compiled, Counter(), torch.ones(4))


@case("state_update_dropped")
def a_slice_of_a_tensor_attribute(fixed=False):
    class History(nn.Module):
        def __init__(self):
            super().__init__()
            self.seen = torch.zeros(2, 4)

        def forward(self, x):
            row = self.seen[0]
            row += x  # here
            return self.seen.sum(0).tanh()

    compiled = torch_compile(History(), use_distributed_mode_trace=fixed)
    return thrice(compiled, History(), torch.ones(4))


@case("state_update_dropped")
def cache_in_an_argument(fixed=False):
    def step(token, cache, position):
        cache.index_copy_(0, position, token)  # here
        return cache.sum(0).tanh()

    inputs = torch.full((1, 8), 0.1), torch.zeros(4, 8), torch.tensor([1])
    return thrice(torch_compile(step, use_distributed_mode_trace=fixed), step, *inputs)


@case("state_update_dropped")
def total_under_export(fixed=False):
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = nn.Module()
            self.inner.register_buffer("total", torch.zeros(8))

        def forward(self, x):
            self.inner.total.add_(x)  # here
            return (self.inner.total * 2,)

    x = torch.ones(8)
    if fixed:
        return thrice(torch_compile(Total(), use_distributed_mode_trace=True), Total(), x)
    return thrice(compile_model(Total(), x), Total(), x)


@case("state_update_dropped")
def argument_of_a_decomposed_program(fixed=False):
    class Scale(nn.Module):
        def forward(self, x):
            x = x * 2 if fixed else x.mul_(2)  # here
            return x.sin()

    program = torch.export.export(Scale(), (torch.ones(8),)).run_decompositions()
    compiled = torch_tensorrt.dynamo.compile(program, [torch.ones(8)], min_block_size=1)
    return thrice(compiled, Scale(), torch.ones(8))


@case("attention_mask_changed", since=(2, 12))
def bias_made_from_a_mask(fixed=False):
    def attend(query, bias, lengths):
        keep = (torch.arange(16) >= 0) & (torch.arange(16) < lengths[:, None, None, None])
        bias = bias + torch.where(keep, 0.0, -1e4)
        if fixed:
            return ((query @ query.mT / 4) + bias).softmax(-1) @ query
        return scaled_dot_product_attention(query, query, query, attn_mask=bias)  # here

    inputs = torch.randn(2, 2, 16, 16), torch.randn(2, 2, 16, 16), torch.tensor([16, 10])
    return thrice(torch_compile(attend, attn_bias_is_causal=False), attend, *inputs)


@case("attention_mask_changed")
def padding_mask(fixed=False):
    def attend(query, mask):
        return scaled_dot_product_attention(query, query, query, mask)  # here

    query, mask = torch.randn(2, 2, 16, 16), torch.zeros(2, 2, 16, 16)
    mask[1, ..., 10:] = -1e4
    return thrice(torch_compile(attend, attn_bias_is_causal=not fixed), attend, query, mask)


@case("copy_removed", since=(2, 12))
def swap_through_a_copy(fixed=False):
    def swap(x):
        rows = x.tanh()
        first = torch.clone(rows[0]) if fixed else rows[0].clone()  # here
        rows[0] = rows[1]
        rows[1] = first
        return rows + 1

    return thrice(torch_compile(swap), swap, torch.randn(3, 4))


@case("copy_removed", since=(2, 12))
def a_write_to_a_copy_of_an_expanded_tensor(fixed=False):
    def function(x):
        rows = x.sin()[:1].expand(4, 8)
        rows = torch.clone(rows) if fixed else rows.clone()  # here
        rows[0] = 3.0
        return rows + 1

    return thrice(torch_compile(function), function, torch.randn(4, 8))


@case("copy_removed", since=(2, 12))
def a_copy_that_is_kept_for_the_next_call(fixed=False):
    class Change(nn.Module):
        last = torch.zeros(4)

        def forward(self, x):
            change = x - self.last
            self.last = x * 1 if fixed else x.clone()  # here
            return change.tanh()

    def stream(model, buffer):
        return [model(buffer.fill_(value)) for value in (1.0, 2.0, 4.0)]

    return [stream(each, torch.zeros(4)) for each in (torch_compile(Change()), Change())]


@case("value_frozen", since=(2, 12))
def temperature_that_changes(fixed=False):
    def sample(logits, temperature):
        return (logits / temperature).softmax(-1)  # here

    compiled, logits = torch.compile(sample, backend="tensorrt"), torch.randn(4, 8)
    values = [torch.tensor(each) if fixed else each for each in (0.5, 0.7, 0.9)]
    return [[function(logits, each) for each in values] for function in (compiled, sample)]


@control
def causal_attention():
    def attend(query):
        return scaled_dot_product_attention(query, query, query, is_causal=True)

    return thrice(torch_compile(attend), attend, torch.randn(2, 2, 16, 16))


@control
def a_constant_causal_mask():
    def attend(query):
        mask = torch.full((16, 16), -1e9).triu(1)
        return scaled_dot_product_attention(query, query, query, mask)

    return thrice(torch_compile(attend), attend, torch.randn(2, 2, 16, 16))


@control
def in_place_on_its_own_tensors():
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(inplace=True)).eval()
    return thrice(torch_compile(model), model, torch.randn(1, 3, 8, 8))


@control
def what_only_looks_like_an_update():
    def function(x, flags):
        x = nn.functional.dropout(x, 0.5, False, True)
        return torch.where((flags > 0) & (x > 0), x, 0.0)

    return thrice(torch_compile(function), function, torch.randn(8), torch.randn(8))


@control
def a_copy_whose_source_is_not_read_again():
    def function(x):
        hidden = x.tanh()
        copy = hidden.clone()
        copy[0] = 2.0
        return copy * hidden.shape[0]

    return thrice(torch_compile(function), function, torch.randn(8))


@control
def a_default_value_under_dynamic_shapes():
    def scaled(x, epsilon=1e-6):
        return x / (x.abs() + epsilon)

    def function(x):
        return scaled(x)

    return thrice(torch.compile(function, backend="tensorrt", dynamic=True), scaled, torch.randn(8))


@control
def half_precision():
    model = nn.Sequential(nn.Linear(64, 64), nn.GELU(), nn.LayerNorm(64)).eval().half()
    x = torch.randn(4, 64).half()
    return thrice(compile_model(model, x), model, x)
