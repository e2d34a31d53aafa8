"""Who may do what. What a caller may not even know of is not refused here: it is not found."""

from trainshed.services.context import Caller
from trainshed.spec.errors import Forbidden
from trainshed.spec.roles import Role


def require(caller: Caller, role: Role, action: str) -> None:
    """`action` completes "You may not ...", as in "create queues"."""
    if not caller.role.includes(role):
        raise Forbidden(f"As a {caller.role} you may not {action}. That needs the role {role}.", code="role_too_low")


def may_change(caller: Caller, owner_id: int) -> bool:
    return caller.role.includes(Role.MEMBER if owner_id == caller.user_id else Role.MANAGER)


def require_owner(caller: Caller, owner_id: int, action: str) -> None:
    """For a member's own things, which the tenant's managers may change too."""
    require(caller, Role.MEMBER, action)
    if not may_change(caller, owner_id):
        raise Forbidden(f"You may not {action} of someone else. Ask its owner or a manager.", code="not_owner")


def visible_tenant(caller: Caller) -> str | None:
    """The one tenant whose things the caller may see; None for an administrator, who sees all."""
    return None if caller.role is Role.ADMIN else caller.tenant
