"""The jobs, usage and alerts feeds: how they are filled, and how they are read."""

FEEDS = ("jobs", "usage", "alerts")
