"""A few rows of `python -m benchmarks.answers models`, and text generation."""

import pytest
import torch

from tests.compiler.models import line_of, torch_compile
from trt_otel import ModelRun

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_build")]


@pytest.mark.parametrize(
    ("name", "frontend", "padding", "is_wrong", "has_a_hazard"),
    [
        ("BERT", "torch.compile", "right", True, True),
        ("BERT", "export", "left", False, False),
        ("Llama", "torch.compile", "right", False, True),
        ("T5", "torch.compile", "left", True, True),
    ],
)
def test_every_wrong_answer_is_reported_and_its_remedy_works(
    name, frontend, padding, is_wrong, has_a_hazard, telemetry, monkeypatch
):
    from tests.answers import stock_models

    monkeypatch.setenv("TRT_OTEL_VERIFY", "1")
    assert (stock_models.largest_error(name, frontend, padding) > 1e-3) == is_wrong
    hazards = telemetry.only.hazards
    assert (bool(hazards), any(each.confirmed for each in hazards)) == (has_a_hazard, is_wrong)
    call = f"{stock_models.__file__}:{line_of(stock_models.Stock, 'inner(**given)')}"
    assert all("transformers" in each.file and each.called_from == call for each in hazards)
    if is_wrong:
        remedy = {"attn_bias_is_causal": False, "use_distributed_mode_trace": name == "T5"}
        assert stock_models.largest_error(name, frontend, padding, **remedy) < 1e-3
        assert telemetry.compilations[-1].hazards == ()


@pytest.mark.parametrize("fixed", [False, True])
def test_generation_with_a_static_cache(fixed, telemetry):
    import transformers

    sizes = {"vocab_size": 64, "n_embd": 32, "n_layer": 1, "n_head": 2, "initializer_range": 0.5}
    config = transformers.GPT2Config(**sizes, eos_token_id=None, attn_implementation="eager")
    model, prompt = transformers.GPT2LMHeadModel(config).eval(), torch.tensor([[5, 9, 3]])
    options = {"max_new_tokens": 12, "do_sample": False, "pad_token_id": 0}
    expected = model.generate(prompt, **options)
    model.forward = torch_compile(model.forward, use_distributed_mode_trace=fixed)
    generated = model.generate(prompt, **options, cache_implementation="static")
    causes = {hazard.cause for hazard in ModelRun.of(telemetry.compilations).hazards}
    assert torch.equal(generated, expected) == fixed
    assert causes == (set() if fixed else {"state_update_dropped"})
