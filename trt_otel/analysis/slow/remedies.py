"""The catalogue's words for a slow cause."""

from trt_otel.advice import catalogue


def advice(name: str) -> str:
    remedy = catalogue.remedies("slow")[name]
    return f"{remedy.advice} {remedy.pointer}".strip()
