"""What the routes that push have in common: endpoints, retries, waiting and the spool."""
