"""Prometheus, Alertmanager and Grafana, ready to use."""
