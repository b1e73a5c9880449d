"""Kafka mode: facts travel through a topic, and Faust workers run the shared step."""


class StuckError(Exception):
    """Faust cannot go on. Only a new process helps."""
