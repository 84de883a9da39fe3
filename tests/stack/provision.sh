#!/usr/bin/env bash
# Builds or unpacks the servers that tests/stack runs, and links them into one folder outside the
# checkout. Starts nothing. Needs Debian 12, Go 1.21 or later, and micromamba, mamba or conda.
#
# usage: provision.sh [prometheus|collector|jaeger|debian|conda]...   (default: all)
set -euo pipefail

PROMETHEUS=v0.316.0 # Prometheus 3.16
COLLECTOR=v0.165.0  # the components are pinned in collector-builder.yaml
JAEGER=v1.75.0      # the module that holds Jaeger 2.12
DEBIAN=(prometheus=2.42 prometheus-pushgateway=1.5 prometheus-alertmanager=0.25)
CONDA=(docker-compose=5.5.1 kustomize=5.8.1)

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/trt-otel
mkdir -p "$cache/bin"

fail() { echo "provision.sh: $*" >&2; exit 1; }

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

# once NAME KEY COMMAND...: runs COMMAND in a fresh folder for this KEY, unless it has succeeded
# there before. Leaves the folder's path in $dir.
once() {
  local name=$1 key=$2
  shift 2
  dir=$cache/$name-$(printf %s "$key" | sha256sum | cut -c1-12)
  (
    flock 9
    [[ -e $dir/.done ]] && exit
    echo "provision.sh: preparing $name in $dir" >&2
    rm -rf "$dir" && mkdir "$dir" && cd "$dir"
    "$@"
    touch .done
  ) 9>"$cache/$name.lock"
}

link() { ln -sfn "$dir/$1" "$cache/bin/${2:-${1##*/}}"; }

go_module() {
  command -v go >/dev/null || fail "Go is not on PATH; 1.21 or later will do"
  export GOTOOLCHAIN=auto CGO_ENABLED=0 GOWORK=off
  go mod init provision 2>/dev/null
}

# Debug information is a good part of the build time, and nothing here reads it.
go_build() { go build -gcflags=all=-dwarf=false -ldflags='-s -w' "$@"; }

build_prometheus() {
  local module=github.com/prometheus/prometheus
  go_module
  # `go install …@version` refuses a module with replace lines.
  go get -tool "$module/cmd/prometheus@$PROMETHEUS" "$module/cmd/promtool@$PROMETHEUS"
  # The cloud service-discovery clients would triple the build.
  go_build -tags remove_all_sd -o . "$module/cmd/prometheus" "$module/cmd/promtool"
}

build_collector() {
  go_module
  go get -tool "go.opentelemetry.io/collector/cmd/builder@$COLLECTOR"
  go_build -o builder go.opentelemetry.io/collector/cmd/builder
  ./builder --config "$here/collector-builder.yaml" --skip-compilation
  (cd source && go_build -o ../otelcol .)
}

build_jaeger() {
  go_module
  go get -tool "github.com/jaegertracing/jaeger/cmd/jaeger@$JAEGER"
  go_build -o jaeger github.com/jaegertracing/jaeger/cmd/jaeger
}

# Unpacked, not installed: installing would start system services on every interface.
unpack_debian() {
  command -v apt-get >/dev/null || fail "apt-get is not on PATH; these servers come from Debian 12"
  as_root apt-get update -qq
  apt-get download -qq "${DEBIAN[@]/%/*}"
  for package in ./*.deb; do dpkg-deb --extract "$package" .; done
  rm ./*.deb
}

# Debian's Alertmanager reads its default templates from the system folder, and no flag moves it.
install_alertmanager_templates() {
  local folder=usr/share/prometheus/alertmanager
  [[ -e /$folder/default.tmpl ]] || as_root install -D -m 644 -t "/$folder" "$dir/$folder"/*.tmpl
}

install_conda() {
  local client
  client=$(command -v micromamba || command -v mamba || command -v conda) ||
    fail "none of micromamba, mamba and conda is on PATH; one is needed for ${CONDA[*]}"
  "$client" create --yes --quiet --prefix "$PWD/env" --override-channels -c conda-forge "${CONDA[@]}"
}

provide() {
  case $1 in
    prometheus)
      once prometheus "$PROMETHEUS" build_prometheus
      link prometheus
      link promtool
      ;;
    collector)
      once collector "$COLLECTOR $(grep gomod "$here/collector-builder.yaml")" build_collector
      link otelcol
      ;;
    jaeger)
      once jaeger "$JAEGER" build_jaeger
      link jaeger
      ;;
    debian)
      once debian "${DEBIAN[*]}" unpack_debian
      link usr/bin/promtool promtool-2
      link usr/bin/prometheus-pushgateway pushgateway
      link usr/bin/prometheus-alertmanager alertmanager
      install_alertmanager_templates
      ;;
    conda)
      once conda "${CONDA[*]}" install_conda
      link env/bin/docker-compose
      link env/bin/kustomize
      ;;
    *) fail "no such part: $1" ;;
  esac
}

(($#)) || set -- debian conda prometheus collector jaeger
for part; do provide "$part"; done
