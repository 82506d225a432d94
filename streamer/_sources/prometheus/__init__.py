"""Prometheus, and servers with its query API, as a source."""
