"""What the parts of one process need to know of each other."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Activity:
    # Whether this process does what only one may do, such as publishing alerts. Among Kafka
    # workers that is the owner of partition 0.
    leads: Callable[[], bool] = lambda: True


activity = Activity()
