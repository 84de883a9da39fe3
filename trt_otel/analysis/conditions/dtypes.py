"""Conditions on dtypes, casts and new tensors."""

from trt_otel.analysis.conditions.arguments import Arguments, dtype, is_static, shape

_CAST_DTYPES = ("float32", "float16", "bfloat16", "int8", "int32", "int64", "bool")


def float64(node: Arguments) -> str | None:
    kinds = [dtype(value) for value in (*node.tensors, node.output)]
    if "float64" in kinds and (node.name == "_to_copy" or not node.setting("truncate_double")):
        if node.name != "_to_copy":
            return "It works on float64, in which TensorRT does not compute."
        if kinds[-1] == "float64":
            return f"It casts {kinds[0]} to float64, in which TensorRT does not compute."
    return None


def complex_numbers(node: Arguments) -> str | None:
    if node.name == "_to_copy" and "complex" in dtype(node["dtype"]):
        return f"It casts to {dtype(node['dtype'])}, and TensorRT has no complex tensors."
    return None


def small_integers(node: Arguments) -> str | None:
    wanted = node["dtype"]
    if wanted and dtype(wanted) not in (*_CAST_DTYPES, "float64"):
        return f"It casts {dtype(node[0])} to {dtype(wanted)}, which TensorRT cannot do."
    if node.name == "cumsum" and dtype(wanted) in ("int8", "bool"):
        return f"TensorRT cannot keep a running sum in {dtype(wanted)}."
    if (node.name, dtype(node[0])) in (("gather", "uint8"), ("select", "uint8"), ("log1p", "int8")):
        return f"TensorRT cannot run `{node.name}` on {dtype(node[0])}."
    return None


def copy_without_cast(node: Arguments) -> str | None:
    if node.name == "_to_copy" and node[0].device != node.output.device:
        return f"It moves a tensor from {node[0].device} to {node.output.device}."
    if node.name == "_to_copy" and not node["dtype"]:
        return "It copies a tensor without changing its dtype, and TensorRT takes only casts."
    return None


def dynamic_input_copy(node: Arguments) -> str | None:
    if not is_static(*node[0].shape):
        layout = node["memory_format"]
        how = f"with `memory_format={layout}`" if layout else "in its own memory layout"
        return (
            f"It copies the dynamic input of shape {shape(node[0])} {how}, which TensorRT cannot "
            "promise."
        )
    return None


def integer_bitwise(node: Arguments) -> str | None:
    operands = [dtype(tensor) for tensor in node.tensors]
    operands += [type(value).__name__ for value in node.op.args if isinstance(value, int)]
    if set(operands) != {"bool"}:
        return (
            f"TensorRT takes `{node.name}` only on bool, and it has {' and '.join(operands)} here."
        )
    return None


def scalar_bitwise(node: Arguments) -> str | None:
    if any(not getattr(node[side], "ndim", 0) for side in (0, 1)):
        return f"One side of this `{node.name}` is a single value, which TensorRT can get wrong."
    return None


def random_numbers(node: Arguments) -> str | None:
    given = [f"`{name}={node[name]}`" for name in ("dtype", "layout") if node[name]]
    if not given:
        return f"This `{node.name}` has a dynamic size, which TensorRT does not take."
    return f"This `{node.name}` has {' and '.join(given)}. Its converter takes no such keyword."


def uninitialised_tensor(node: Arguments) -> str | None:
    if given := [
        f"`{name}={node[name]}`" for name in ("device", "layout", "memory_format") if node[name]
    ]:
        return f"It makes an empty tensor with {' and '.join(given)}, which TensorRT does not take."
    return None


CONDITIONS = (
    float64,
    complex_numbers,
    small_integers,
    copy_without_cast,
    dynamic_input_copy,
    integer_bitwise,
    scalar_bitwise,
    random_numbers,
    uninitialised_tensor,
)
