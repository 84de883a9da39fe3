#!/usr/bin/env bash
# Runs the compiler tests on other Torch-TensorRT releases, each in an environment of its own.
# Usage: run.sh [RELEASE...], of 2.11 2.12 2.13 2.15. The default is the oldest and the newest.
set -euo pipefail
cd "$(dirname "$0")/../.."

uv=${UV:-.tools/bin/uv}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/trt-otel

provision() {
  local release=$1 environment=$2 compiler
  case $release in
    2.11) compiler=(torch-tensorrt-rtx==2.11.0 tensorrt-rtx==1.4.0.76) ;;
    2.12) compiler=(torch-tensorrt-rtx==2.12.1) ;;
    2.13) compiler=(torch-tensorrt-rtx==2.13.0) ;;
    2.15) compiler=(torch==2.15.0 tensorrt-rtx==1.7.1.116 dllist psutil packaging) ;;
    *) echo "No recipe for Torch-TensorRT $release" >&2; exit 2 ;;
  esac
  [ -x "$environment/bin/python" ] || "$uv" venv --quiet --python "${PYTHON:-python3}" "$environment"
  "$uv" pip install --quiet --compile-bytecode --python "$environment" --editable . --group test "${compiler[@]}"
  if [ "$release" = 2.15 ]; then
    # There is only a standard wheel. Its Python code runs on TensorRT-RTX; its libraries cannot.
    "$uv" pip install --quiet --compile-bytecode --python "$environment" --no-deps torch-tensorrt==2.15.0
    local packages=("$environment"/lib/python*/site-packages)
    rm -f "${packages[0]}"/torch_tensorrt/lib/libtorchtrt*
    cp tests/versions/tensorrt.py "${packages[0]}"
  fi
}

run_tests() {
  local environment=$1
  shift
  "$environment/bin/python" -m pytest --quiet --numprocesses=2 --dist=worksteal "$@"
}

run_demo() {
  local folder
  folder=$(mktemp -d)
  (cd "$folder" && "$1/bin/trt-otel" demo --no-gpu)
  rm -r "$folder"
}

[ $# -gt 0 ] || set -- 2.11 2.15
for release in "$@"; do
  environment=$cache/env-$release
  provision "$release" "$environment"
  echo "== Torch-TensorRT $release"
  run_tests "$environment" tests/{answers,compiler,failures,nogpu,remedies,slowness,profile/test_live.py} -m "not slow"
  run_demo "$environment"
  if [ "$release" = 2.15 ]; then
    echo "== Torch-TensorRT $release, taking itself for the RTX flavour"
    TEST_AS_RTX=1 run_tests "$environment" tests/compiler/test_{cases,upstream_agrees,fallbacks,engines}.py \
      tests/remedies --ignore=tests/remedies/test_pairs.py
  fi
done
