"""What a user may do. Each role includes the ones before it."""

from enum import StrEnum


class Role(StrEnum):
    #: Reads the tenant's jobs and datasets.
    VIEWER = "viewer"
    #: Submits jobs, adds datasets and secrets, and changes their own.
    MEMBER = "member"
    #: Changes any job of the tenant, and manages its projects and users.
    MANAGER = "manager"
    #: Runs the installation, over all tenants. Their jobs are not confined.
    ADMIN = "admin"

    def includes(self, other: "Role") -> bool:
        order = list(Role)
        return order.index(self) >= order.index(other)
