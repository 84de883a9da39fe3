# Fails a pull request that adds a PyTorch fallback, on a runner with no GPU.
# Copy it to .github/workflows/, and put your own script and baseline in the last step.
name: TensorRT fallback

on: pull_request

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install
        # "." is a clone of trt-otel. In your own repository, give its git URL instead:
        # "trt-otel[rtx] @ git+URL". Pin the compiler to the release that production uses.
        run: pip install uv && uv pip install --system ".[rtx]" torch-tensorrt-rtx==2.14.0
      - name: Compare with the baseline
        run: trt-otel check --baseline examples/trt-otel-baseline.json -- python examples/detector.py
