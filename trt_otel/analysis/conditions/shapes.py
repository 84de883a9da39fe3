"""Conditions on sizes, indices and orderings."""

from typing import Any

from trt_otel.analysis.conditions.arguments import Arguments, dtype, is_static, shape

_LONGEST_TOPK = 3840


def max_with_indices(node: Arguments) -> str | None:
    return _indices(node, "max")


def min_with_indices(node: Arguments) -> str | None:
    return _indices(node, "min")


def empty_result(node: Arguments) -> str | None:
    if node.name in ("sort", "topk"):
        return None if node[0].ndim else f"This `{node.name}` is of a tensor with no dimensions."
    if any(is_static(size) and size == 0 for size in node.output.shape):
        return f"This `{node.name}` of {shape(node[0])} has no elements, which TensorRT refuses."
    return None


def dynamic_topk(node: Arguments) -> str | None:
    if not is_static(count := _ordered(node)):
        return (
            f"This `{node.name}` returns a dynamic number of values, {count}, and TensorRT needs a "
            "constant."
        )
    return None


def long_topk(node: Arguments) -> str | None:
    if is_static(count := _ordered(node)) and count > _LONGEST_TOPK:
        return (
            f"This `{node.name}` returns {count:,} values, and TensorRT's limit is "
            f"{_LONGEST_TOPK:,}."
        )
    return None


def histogram(node: Arguments) -> str | None:
    return (
        f"This `histc` has `bins={node['bins']}, min={node['min']}, max={node['max']}`, and "
        "TensorRT needs constants with `min` below `max`."
    )


def cumsum(node: Arguments) -> str | None:
    if node.setting("immutable_weights") is False:
        return (
            "The engine is to be refittable (`immutable_weights=False`), and this release cannot "
            "refit a `cumsum`."
        )
    if not node["dtype"]:
        return "This release does not convert `cumsum` on TensorRT-RTX."
    return None


def index_dtype(node: Arguments) -> str | None:
    for index in _index_tensors(node):
        if dtype(index) not in ("int32", "int64", "bool"):
            return f"It has an index of {dtype(index)}, and TensorRT takes int32, int64 or bool."
    return None


def boolean_index(node: Arguments) -> str | None:
    if node.name == "nonzero":
        return "TensorRT-RTX has no `nonzero`, whose size depends on the data."
    if mask := _mask(node):
        return (
            f"It selects with {mask}, so the result's size depends on the data, which TensorRT-RTX "
            "cannot handle."
        )
    return None


def accumulating_index_put(node: Arguments) -> str | None:
    if node["accumulate"]:
        return (
            f"It adds into indexed places of a tensor of shape {shape(node[0])} "
            "(`accumulate=True`), for which this TensorRT has no plugin."
        )
    return None


def boolean_assignment(node: Arguments) -> str | None:
    if mask := _mask(node):
        return f"It assigns through {mask}, which this TensorRT cannot do."
    return None


def gather(node: Arguments) -> str | None:
    return (
        f"It gathers from {shape(node[0])} with an index of shape {shape(node['index'])}. TensorRT "
        "needs an index with as many dimensions that can never be empty."
    )


def slice_assignment(node: Arguments) -> str | None:
    if not is_static(node[0].shape[node["dim"]]):
        return (
            f"It assigns to a slice of dimension {node['dim']} of {shape(node[0])}, which is "
            "dynamic."
        )
    return None


def empty_cat(node: Arguments) -> str | None:
    if "[0]" in (shapes := [shape(tensor) for tensor in node[0]]):
        return (
            f"It concatenates {', '.join(shapes[:4])}, and TensorRT cannot join an empty tensor of "
            "shape [0] to tensors of more dimensions."
        )
    return None


def dynamic_split(node: Arguments) -> str | None:
    sizes = shape(node[1]) if isinstance(node[1], list) else node[1]
    return (
        f"It splits {shape(node[0])} into pieces of the dynamic size {sizes}, and TensorRT needs "
        "constants."
    )


def dynamic_glu(node: Arguments) -> str | None:
    if not is_static(node[0].shape[node["dim"]]):
        return (
            f"It halves dimension {node['dim']} of {shape(node[0])}, and TensorRT needs that size "
            "to be static."
        )
    return None


def dynamic_cross(node: Arguments) -> str | None:
    if not is_static(node[0].shape[node["dim"]], node[1].shape[node["dim"]]):
        return (
            f"Dimension {node['dim']} of {shape(node[0])} or {shape(node[1])} is dynamic, and "
            "TensorRT needs the static size 3."
        )
    return None


def too_many_dimensions(node: Arguments) -> str | None:
    return f"Its result has {node.output.ndim} dimensions, and TensorRT's limit is 8."


def broadcast_in_dim(node: Arguments) -> str | None:
    return (
        f"It broadcasts {shape(node[0])} to {shape(node[1])}, and TensorRT can add only dimensions "
        "of size 1."
    )


def _indices(node: Arguments, name: str) -> str | None:
    if node.name == name and node.uses_later_outputs:
        return (
            f"TensorRT computes the values of `{name}(dim={node['dim']})` but not its indices, "
            "and this model uses the indices."
        )
    return None


def _ordered(node: Arguments) -> Any:
    """How many values a `topk` or a `sort` returns."""
    return node["k"] if node.name == "topk" else node[0].shape[node["dim"]]


def _index_tensors(node: Arguments) -> list[Any]:
    return [index for index in node["indices"] or () if index is not None]


def _mask(node: Arguments) -> str:
    masks = [index for index in _index_tensors(node) if dtype(index) == "bool"]
    return f"a mask of shape {shape(masks[0])}" if masks else ""


CONDITIONS = (
    max_with_indices,
    min_with_indices,
    empty_result,
    dynamic_topk,
    long_topk,
    histogram,
    cumsum,
    index_dtype,
    boolean_index,
    accumulating_index_put,
    boolean_assignment,
    gather,
    slice_assignment,
    empty_cat,
    dynamic_split,
    dynamic_glu,
    dynamic_cross,
    too_many_dimensions,
    broadcast_in_dim,
)
