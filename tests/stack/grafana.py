"""Reads the shipped dashboards, and does with their queries and links what Grafana would."""

import json
import re
from urllib.parse import parse_qs, quote, urlsplit

from tests.stack.servers import DEPLOY

DASHBOARDS = {
    path.stem: json.loads(path.read_text())
    for path in sorted((DEPLOY / "grafana" / "dashboards").glob("*.json"))
}
# The steps that Grafana rounds an interval to, in seconds, from the panels' minimum up.
STEPS = (120, 300, 600, 900, 1200, 1800, 3600, 7200, 10800, 21600, 43200, 86400)


def panel(dashboard, title):
    (found,) = (each for each in DASHBOARDS[dashboard]["panels"] if each["title"] == title)
    return found


def run(prometheus, panel, target, start, end, **variables):
    """Returns each series' labels and values, from whole seconds `start` to `end`."""
    ideal = (end - start) / panel.get("maxDataPoints", 1)
    step = min(STEPS, key=lambda step: abs(step - ideal))
    values = {"model": ".*", "reason": ".*", **variables}
    values |= {"__range": f"{end - start}s", "__interval": f"{step}s", "__from": f"{start}000"}
    query = re.sub(r"\$([a-z_]+)", lambda match: values[match[1]], target["expr"])
    if target["instant"]:
        return [(labels, [value]) for labels, value in prometheus.query(query, time=end)]
    times = {"start": start - start % step, "end": end - end % step}
    if target.get("exemplar"):
        found = prometheus.get("/api/v1/query_exemplars", query=query, **times)["data"]
        exemplars = [each for series in found for each in series["exemplars"]]
        points = [(each["labels"], [float(each["value"])]) for each in exemplars]
    else:
        points = []
    graph = prometheus.get("/api/v1/query_range", query=query, step=step, **times)["data"]["result"]
    return points + [(each["metric"], [float(v) for _, v in each["values"]]) for each in graph]


def click(panel, heading, row, start, end, **variables):
    """Returns the path and the parameters of the link in one cell of a table."""
    (url,) = (
        setting["value"][0]["url"]
        for override in panel["fieldConfig"]["overrides"]
        for setting in override["properties"]
        if override["matcher"]["options"] == heading and setting["id"] == "links"
    )
    values = {"jaeger": "", "service": "trt-otel", "datasource": "prometheus", **variables}
    values |= {f"__data.fields.{label}": value for label, value in row.items()}
    values |= {"__from": f"{start}000", "__to": f"{end}000", "__url_time_range": ""}

    def fill(match):
        name, style = match.groups()
        text = values[name] if style in (None, "raw") else quote(values[name], safe="")
        return f"var-{name}={text}" if style == "queryparam" else text

    return split(re.sub(r"\$\{([\w.]+)(?::(\w+))?\}", fill, url))


def split(url):
    parts = urlsplit(url)
    return parts.path, {name: value for name, (value,) in parse_qs(parts.query).items()}
