"""From recorded OTLP JSON Lines back to records, and from records to reports."""
