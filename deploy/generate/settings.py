"""The one configuration. Change it, then run `python -m deploy.generate`.

Durations are written as in PromQL.
"""

# Where the links in alerts and dashboards lead, as a person's browser sees it.
GRAFANA_URL = "http://localhost:3000"
TRACE_BACKEND = "jaeger"  # Or "tempo", which adds two dashboards that show its traces.
JAEGER_URL = "http://localhost:16686"
TEMPO_SEARCH_HOURS = 167  # Keep it under Tempo's max_duration for searches, by default 168 hours.
DOCS_URL = "docs"  # Wherever your copy of docs/ is served.

# Resource attributes that say whose a job is. With the service, they become labels of the alerts
# and filters of the dashboards.
OWNER_ATTRIBUTES: tuple[str, ...] = ("team", "deployment.environment.name")

# Values of deployment.environment.name, such as ("dev", "ci"), whose jobs raise no alert and teach
# the rules nothing, like no-GPU runs and dry runs.
SILENT_ENVIRONMENTS: tuple[str, ...] = ()

# The recording rules run this often. Their cost is in the look-backs, PROCESS_MEMORY and MEMORY.
RECORDING_MINUTES = 2  # Keep group_wait in alertmanager.yml two minutes above it.

# Counting
LATENESS = "3h"  # A sample this late still counts. Keep out_of_order_time_window equal to it.
PROCESS_MEMORY = "1d"  # A live process that is unseen for about this long is counted again.

# New fallbacks
MEMORY = "15d"  # Two runs of a weekly job, so that an outage may hide one.
LEARNING_HOURS = 26  # Every nightly job has run by then.
LEARNING_WINDOW = "8d"  # Those hours must lie in this window, so a long outage means relearning.
LEARNING_OVERDUE = "3d"  # Learning that takes this long raises an alert.
END_LEARNING_JOB = "trt-otel-end-learning"  # A push to this Pushgateway job ends learning early.

# The other alerts compare the last RECENT with the BASELINE before it.
RECENT = "1h"
BASELINE = "8d"
COVERAGE_DROP = 0.05  # Of all nodes, not of the earlier coverage.
SLOWER_FACTOR = 1.5
SLOWER_SECONDS = 30
SLOWER_MIN_COMPILATIONS = 3
STUCK_SECONDS = 3600
VANISHED_AFTER = "10m"  # Of silence in mid-compile. The alert then waits five minutes more.
STORM_RECOMPILATIONS = 10  # Over all of a process's frames, of which each may well recompile once.
# Recompilations, and graphs with no engine, vary with the data. They are unusual above this many
# times the most that one process of the model has had in MEMORY.
UNUSUAL_FACTOR = 1.5
MIN_SPEEDUP = 1.0  # A profiled model's, over the eager model.

# The Fleet dashboard stops saying "Reporting" once no job has reported for this long.
SILENT_AFTER = "26h"
