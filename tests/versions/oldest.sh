#!/usr/bin/env bash
# Runs the tests that need no compiler on Python 3.10, with the lowest version of every dependency.
# Arguments replace the list of tests.
set -euo pipefail
cd "$(dirname "$0")/../.."

uv=${UV:-.tools/bin/uv}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/trt-otel
python=$cache/python-3.10
environment=$cache/env-oldest

[ -x "$python/bin/python" ] ||
  micromamba create --yes --quiet --prefix "$python" --override-channels --channel conda-forge python=3.10
"$uv" venv --quiet --clear --python "$python/bin/python" "$environment"
"$uv" pip install --quiet --compile-bytecode --python "$environment" --resolution lowest-direct \
  --requirements pyproject.toml --group runner
"$uv" pip install --quiet --python "$environment" --no-deps --editable .

[ $# -gt 0 ] || set -- --numprocesses=2 --dist=worksteal \
  tests/{export,report,control,contract,test_limits.py} tests/cli/test_{check,gate}.py \
  tests/profile/test_{analysis,command,recorded}.py
"$environment/bin/python" -m pytest --quiet -m "not slow" --ignore=tests/report/test_page.py "$@"
