"""All tables. Every change to them needs a migration; a test compares the two."""

from trainshed.db import algorithms, datasets, images, jobs, models, people, resources, topics
from trainshed.db.base import Base

__all__ = ["METADATA", "algorithms", "datasets", "images", "jobs", "models", "people", "resources", "topics"]

METADATA = Base.metadata
