"""Deletes trt_otel's Pushgateway groups once they are old and Prometheus has their last push.

Pushgateway keeps a group for ever, and trt_otel makes one for each process. Groups without a
torchtrt_ metric are left alone. This file needs only the standard library.
"""

import argparse
import base64
import http.client
import json
import logging
import math
import sys
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode, urlsplit
from urllib.request import Request, urlopen

TIMEOUT_SECONDS = 30
log = logging.getLogger("expire")


def expire(pushgateway: str, prometheus: str, min_age: float) -> int:
    """Returns how many groups were deleted."""
    # Pushgateway is read last, since it has no conditional delete: a push that lands between
    # that reading and the deletion stays lost until its process pushes again.
    scraped = _scraped_pushes(prometheus)
    deleted = 0
    for job, instance, pushed in _groups(pushgateway):
        if time.time() - pushed >= min_age and scraped.get((job, instance), 0) >= pushed:
            path = f"/metrics/job@base64/{_encode(job)}/instance@base64/{_encode(instance)}"
            urlopen(Request(pushgateway + path, method="DELETE"), timeout=TIMEOUT_SECONDS).close()
            deleted += 1
    return deleted


def _scraped_pushes(prometheus: str) -> dict[tuple[str, str], float]:
    query = urlencode({"query": 'max by (job, instance) (push_time_seconds{instance!=""})'})
    return {
        (series["metric"]["job"], series["metric"]["instance"]): float(series["value"][1])
        for series in _data(f"{prometheus}/api/v1/query?{query}")["result"]
    }


def _groups(pushgateway: str) -> Iterator[tuple[str, str, float]]:
    for group in _data(f"{pushgateway}/api/v1/metrics"):
        labels = group["labels"]
        ours = any(name.startswith("torchtrt_") for name in group)
        if ours and labels.keys() == {"job", "instance"}:
            pushed = float(group["push_time_seconds"]["metrics"][0]["value"])
            yield labels["job"], labels["instance"], pushed


def _data(url: str) -> Any:
    with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
        return json.load(response)["data"]


def _encode(value: str) -> str:
    return base64.urlsafe_b64encode(value.encode()).decode() or "="


def _address(text: str) -> str:
    parts = urlsplit(text.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
        raise argparse.ArgumentTypeError("expected http(s)://HOST[:PORT][/PATH], with no password")
    return parts.geturl().rstrip("/")


def _seconds(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("expected a number of seconds, 0 or more")


def _run_once(options: argparse.Namespace) -> bool:
    try:
        deleted = expire(options.pushgateway, options.prometheus, options.min_age)
    except (OSError, http.client.HTTPException, ValueError, KeyError) as error:
        log.error("the remaining groups are kept: %s: %s", type(error).__name__, error)
        return False
    if deleted:
        log.info("groups deleted: %d", deleted)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pushgateway", type=_address, required=True, metavar="URL")
    parser.add_argument("--prometheus", type=_address, required=True, metavar="URL")
    parser.add_argument(
        "--min-age",
        type=_seconds,
        default=600,
        metavar="SECONDS",
        help="since a group's last push (default: %(default)s)",
    )
    parser.add_argument("--every", type=_seconds, metavar="SECONDS", help="repeat (default: once)")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    while options.every:
        _run_once(options)
        time.sleep(options.every)
    return 0 if _run_once(options) else 1


if __name__ == "__main__":
    sys.exit(main())
