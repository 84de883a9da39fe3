"""The three Grafana dashboards, in the classic JSON model, which every Grafana imports."""

import warnings

warnings.filterwarnings("ignore", "Prefer using dashboardv2", DeprecationWarning)
