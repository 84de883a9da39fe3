"""Reads the shipped dashboards, and does with their queries and links what Grafana would."""

import json
import re
from collections import defaultdict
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


def panels(board):
    """Those in folded rows too."""
    return [inner for each in board["panels"] for inner in each.get("panels", [each])]


def panel(dashboard, title, dashboards=DASHBOARDS):
    (found,) = (each for each in panels(dashboards[dashboard]) if each["title"] == title)
    return found


def expression(target, **variables):
    values = DEFAULTS | variables
    return re.sub(r"\$([a-z_]+)", lambda match: values[match[1]], target["expr"])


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
    values = {"__range": f"{end - start}s", "__interval": f"{step}s", "__from": f"{start}000"}
    query = expression(target, **variables, **values)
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


def overrides(panel):
    """Returns the settings of each column or series that has its own, by its name."""
    return {
        override["matcher"]["options"]: {
            each["id"]: each["value"] for each in override["properties"]
        }
        for override in panel["fieldConfig"]["overrides"]
        if override["matcher"]["id"] == "byName"
    }


def links(panel):
    """Returns the address behind each of a table's columns that has one, by its heading."""
    columns = overrides(panel).items()
    return {heading: own["links"][0]["url"] for heading, own in columns if "links" in own}


def texts(panel):
    """Returns the words that a tile shows for some numbers."""
    mappings = panel["fieldConfig"]["defaults"].get("mappings", [])
    return {
        float(number): result["text"]
        for mapping in mappings
        if mapping["type"] == "value"
        for number, result in mapping["options"].items()
    }


def organized(panel):
    (options,) = (each["options"] for each in panel["transformations"] if each["id"] == "organize")
    return options


def click(panel, heading, row, start, end, **variables):
    """Returns the address that one cell of a table leads to."""
    dropped = organized(panel)["excludeByName"]
    # An empty cell reads as its text for no value, in a link too.
    (hidden,) = (o for o in panel["fieldConfig"]["overrides"] if o["matcher"]["id"] == "byNames")
    own = {each["id"]: each["value"] for each in hidden["properties"]}
    empty = (panel["fieldConfig"]["defaults"] | own)["noValue"]
    values = defaultdict(lambda: empty, {"jaeger": "", "datasource": "prometheus", **variables})
    values |= {f"__data.fields.{name}": text for name, text in row.items() if name not in dropped}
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
