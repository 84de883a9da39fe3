"""`configure()`: the SDK, and delivery to files, OTLP, a Pushgateway or a scrape."""
