"""Confirms on a GPU what no-GPU mode cannot: the installed builder, and a loaded engine.

Run it alone, with `make test-gpu`, or with pytest in an environment that has your flavour.
"""

import pytest

from tests.support import counts


@pytest.mark.gpu
def test_a_real_engine_is_built_loaded_and_run(telemetry):
    import torch

    from trt_otel.nogpu import mode

    if not torch.cuda.is_available() or mode.current:
        pytest.skip("needs a GPU, and a process without no-GPU mode")
    import torch_tensorrt

    class Model(torch.nn.Module):
        def forward(self, x):
            return torch.lgamma(x.relu() + 2).sin().cos()

    x = torch.randn(4, 8, device="cuda")
    compiled = torch_tensorrt.compile(Model(), inputs=[x], min_block_size=1)
    torch.testing.assert_close(compiled(x), Model()(x), atol=1e-3, rtol=1e-3)
    result = telemetry.only
    assert counts(result) == {"no_converter.torch.ops.aten.lgamma.default": 1}
    assert [bool(engine.size_bytes) for engine in result.engines] == [True, True]
    assert (result.no_gpu, result.gpu) == (False, torch.cuda.get_device_name())
    assert any(span.name.startswith("torchtrt.build.") for span in telemetry.spans())
