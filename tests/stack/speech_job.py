"""A second team's job. With `changed`, its model has gained a graph break, and more goes wrong."""

import contextlib
import sys
import time

import torch
from torch import nn

import trt_otel
from trt_otel.records import OperatorTime, Profile
from trt_otel.runtime import events


class Recogniser(nn.Module):
    def __init__(self, chatty):
        super().__init__()
        self.encode, self.decode, self.chatty = nn.Linear(8, 8), nn.Linear(8, 8), chatty

    def forward(self, audio):
        features = self.encode(audio).relu()
        if self.chatty:
            print("encoded")
        return self.decode(features)


def main(changed):
    trt_otel.enable_no_gpu(build=False)
    trt_otel.configure()
    import torch_tensorrt

    audio = torch.randn(2, 8)
    model = Recogniser(changed).eval().requires_grad_(False)
    torch.compile(model, backend="tensorrt", options={"min_block_size": 1})(audio)
    if changed:
        with trt_otel.model("vocoder"), contextlib.suppress(Exception):
            torch_tensorrt.compile(nn.Linear(4, 4).eval(), inputs=[audio])  # Of the wrong width.
        # Only a GPU can time a model, so this record is made up. Its way from here is real.
        row = OperatorTime(operator="print", reason="graph_break", gpu_ms=1.0, gain_ms=2.0)
        now = time.time_ns()
        timed = {"latency_ms": 4.0, "eager_ms": 2.0, "start_ns": now, "end_ns": now}
        events.publish(Profile(model_name="Recogniser", pytorch=(row,), **timed))


if __name__ == "__main__":
    main(changed=sys.argv[1:] == ["changed"])
