"""Records to spans and metrics, through the OpenTelemetry API alone."""
