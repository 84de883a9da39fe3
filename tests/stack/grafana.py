"""Reads the shipped dashboards, and does with their queries and links what Grafana would."""

import json
import re
from urllib.parse import parse_qs, quote, urlsplit

from tests.stack.servers import DEPLOY

# The steps that Grafana rounds an interval to, in seconds, from the panels' minimum up.
STEPS = (120, 300, 600, 900, 1200, 1800, 3600, 7200, 10800, 21600, 43200, 86400)


def load(deploy):
    paths = sorted((deploy / "grafana" / "dashboards").glob("*.json"))
    return {path.stem: json.loads(path.read_text()) for path in paths}


DASHBOARDS = load(DEPLOY)
VARIABLES = {name: board["templating"]["list"] for name, board in DASHBOARDS.items()}
DEFAULTS = {
    variable["name"]: variable.get("allValue") or variable["current"]["value"]
    for variable in VARIABLES["fleet"]
    if "current" in variable
}


def panel(dashboard, title, dashboards=DASHBOARDS):
    (found,) = (each for each in dashboards[dashboard]["panels"] if each["title"] == title)
    return found


def open_link(url):
    """Returns the dashboard that an address opens, and its variables as queries get them."""
    path, params = split(url)
    (name,) = (name for name, board in DASHBOARDS.items() if path == f"/d/{board['uid']}")
    variables = {}
    for variable in VARIABLES[name]:
        if value := params.pop(f"var-{variable['name']}", None):
            value = re.escape(value) if variable.get("multi") else value
            variables[variable["name"]] = json.dumps(value)[1:-1]
    assert not [key for key in params if key.startswith("var-")]
    return name, variables


def run(prometheus, panel, target, start, end, **variables):
    """Returns each series' labels and values, from whole seconds `start` to `end`."""
    ideal = (end - start) / panel.get("maxDataPoints", 1)
    step = min(STEPS, key=lambda step: abs(step - ideal))
    values = DEFAULTS | variables
    values |= {"__range": f"{end - start}s", "__interval": f"{step}s", "__from": f"{start}000"}
    query = re.sub(r"\$([a-z_]+)", lambda match: values[match[1]], target["expr"])
    if target["instant"]:
        return [(labels, [value]) for labels, value in prometheus.query(query, time=end)]
    # Grafana rounds both ends of a range down to the step.
    times = {"start": start - start % step, "end": end - end % step}
    if target.get("exemplar"):
        found = prometheus.get("/api/v1/query_exemplars", query=query, **times)["data"]
        exemplars = [each for series in found for each in series["exemplars"]]
        points = [(each["labels"], [float(each["value"])]) for each in exemplars]
    else:
        points = []
    graph = prometheus.get("/api/v1/query_range", query=query, step=step, **times)["data"]["result"]
    return points + [(each["metric"], [float(v) for _, v in each["values"]]) for each in graph]


def links(panel):
    """Returns the address behind each of a table's columns that has one, by its heading."""
    return {
        override["matcher"]["options"]: setting["value"][0]["url"]
        for override in panel["fieldConfig"]["overrides"]
        for setting in override["properties"]
        if setting["id"] == "links"
    }


def click(panel, heading, row, start, end, **variables):
    """Returns the address that one cell of a table leads to."""
    hidden = panel["transformations"][-1]["options"]["excludeByName"]
    values = {"jaeger": "", "datasource": "prometheus", **variables}
    values |= {f"__data.fields.{name}": text for name, text in row.items() if name not in hidden}
    values |= {"__from": f"{start}000", "__to": f"{end}000", "__url_time_range": ""}

    def fill(match):
        name, style = match.groups()
        if style == "queryparam":
            return f"var-{name}={quote(values[name], safe='')}" if values.get(name) else ""
        return values[name] if style in (None, "raw") else quote(values[name], safe="")

    return re.sub(r"\$\{([\w.]+)(?::(\w+))?\}", fill, links(panel)[heading])


def split(url):
    parts = urlsplit(url)
    return parts.path, {name: value for name, (value,) in parse_qs(parts.query).items()}
