"""The Pushgateway and the scrape endpoint."""
