"""All tables. Every change to them needs a migration; a test compares the two."""

from trainshed.db import datasets, jobs, people, resources
from trainshed.db.base import Base

__all__ = ["METADATA", "datasets", "jobs", "people", "resources"]

METADATA = Base.metadata
