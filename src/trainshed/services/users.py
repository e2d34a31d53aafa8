"""Users: their roles, their passwords, and who may manage them."""

from sqlalchemy import Select, delete, func, select
from sqlalchemy.orm import Session

from trainshed.db.people import TokenRow, UserRow
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.credentials import hash_password, is_password, issue_token
from trainshed.services.permissions import require
from trainshed.services.tenants import find_tenant
from trainshed.spec.errors import Conflict, Forbidden, InvalidInput, NotFound
from trainshed.spec.replies import Page
from trainshed.spec.roles import Role
from trainshed.spec.token import USUAL_LIFETIME, TokenKind
from trainshed.spec.user import OWNER, NewUser, PasswordChange, User, UserChange, UserCreation


def create_user(ctx: Context, caller: Caller, request: UserCreation) -> NewUser:
    with ctx.db.write() as session:
        tenant = find_tenant(session, caller, request.tenant or caller.tenant)
        require(caller, Role.MANAGER, "create users")
        require(caller, request.role, "create administrators")
        if session.scalar(select(UserRow.id).where(func.lower(UserRow.name) == request.name.lower())):
            message = f"The name {request.name!r} is taken; all tenants share one set of user names. Choose another."
            raise Conflict(message, code="name_taken", field="name")
        user = UserRow(tenant=tenant, name=request.name, role=request.role)
        session.add(user)
        session.flush()
        expires_at = ctx.clock() + USUAL_LIFETIME.total_seconds()
        first = issue_token(ctx, session, user, "first", TokenKind.API, expires_at=expires_at)
        detail = f"role {user.role}, token {first.id}"
        audit(ctx, session, caller, "user.create", user.name, tenant_id=tenant.id, detail=detail)
        return NewUser(**_view(user).model_dump(), token=first.token, token_expires_at=first.expires_at)


def list_users(ctx: Context, caller: Caller, tenant: str | None) -> Page[User]:
    """Without `tenant`, an administrator gets those of all tenants."""
    query = _known_to(caller).order_by(UserRow.name)
    with ctx.db.read() as session:
        if tenant is not None:
            query = query.where(UserRow.tenant_id == find_tenant(session, caller, tenant).id)
        require(caller, Role.MANAGER, "list users")
        return Page[User](items=[_view(user) for user in session.scalars(query)])


def get_user(ctx: Context, caller: Caller, name: str) -> User:
    with ctx.db.read() as session:
        user = find_user(session, caller, name)
        if user.id != caller.user_id:
            require(caller, Role.MANAGER, "see other users")
        return _view(user)


def change_user(ctx: Context, caller: Caller, name: str, change: UserChange) -> User:
    with ctx.db.write() as session:
        user = find_user(session, caller, name)
        _require_manager_of(caller, user, "change the account")
        if user.name == OWNER and (change.disabled or change.role not in (None, Role.ADMIN)):
            message = (
                f"{OWNER!r} owns this server and cannot be demoted or disabled, so that someone can always get in."
            )
            raise Conflict(message, code="owner")
        if change.role is not None and change.role != user.role:
            _change_role(ctx, session, caller, user, change.role)
        if change.disabled is not None and change.disabled != user.disabled:
            user.disabled = change.disabled
            _revoke_tokens(session, user)
            action = "user.disable" if user.disabled else "user.enable"
            audit(ctx, session, caller, action, user.name, tenant_id=user.tenant_id)
        return _view(user)


def set_password(ctx: Context, caller: Caller, name: str, change: PasswordChange) -> User:
    """Ends the logins that were made with the old password, except the caller's."""
    with ctx.db.read() as session:
        user = find_user(session, caller, name)
        require_self_or_manager(caller, user, "set the password")
    if user.id == caller.user_id and user.password_hash is not None:
        _check_old_password(ctx, caller, user, change.old_password)
    password_hash = hash_password(change.password)
    with ctx.db.write() as session:
        # Again, since the user may have become an administrator during the hashing.
        user = find_user(session, caller, name)
        require_self_or_manager(caller, user, "set the password")
        user.password_hash = password_hash
        by_password = (TokenRow.kind == TokenKind.LOGIN) & TokenRow.parent_id.is_(None)
        session.execute(
            delete(TokenRow).where(TokenRow.owner_id == user.id, by_password, TokenRow.id != caller.token_id)
        )
        audit(ctx, session, caller, "user.password", user.name, tenant_id=user.tenant_id)
        return _view(user)


def find_user(session: Session, caller: Caller, name: str) -> UserRow:
    """Names are unique over the installation, so an administrator need not say in which tenant."""
    # PostgreSQL refuses to compare with a NUL.
    user = None if "\0" in name else session.scalar(_known_to(caller).where(UserRow.name == name))
    if user is None:
        raise NotFound(f"There is no user {name[:100]!r}. `trainshed user list` shows the users.", code="unknown_user")
    return user


def require_self_or_manager(caller: Caller, user: UserRow, action: str) -> None:
    """`action` completes "You may not ... of another user", as in "set the password"."""
    if user.id != caller.user_id:
        _require_manager_of(caller, user, action)


def _require_manager_of(caller: Caller, user: UserRow, action: str) -> None:
    if user.role == Role.ADMIN:
        require(caller, Role.ADMIN, f"{action} of an administrator")
    require(caller, Role.MANAGER, f"{action} of {user.name}")


def _change_role(ctx: Context, session: Session, caller: Caller, user: UserRow, role: Role) -> None:
    detail = f"from {user.role} to {role}"
    if role == Role.ADMIN:
        require(caller, Role.ADMIN, "make administrators")
        # Until now a manager could choose this user's password and hold their tokens.
        user.password_hash = None
        _revoke_tokens(session, user)
        detail += "; password and tokens removed"
    user.role = role
    audit(ctx, session, caller, "user.role", user.name, tenant_id=user.tenant_id, detail=detail)


def _check_old_password(ctx: Context, caller: Caller, user: UserRow, old_password: str | None) -> None:
    if not old_password:
        message = "old_password: is required to replace your password. If it is lost, ask a manager to set a new one."
        raise InvalidInput(message, field="old_password")
    forgive = ctx.login_throttle.attempt(ctx.clock(), user=user.name, address=None)
    if not is_password(old_password, user.password_hash):
        with ctx.db.write() as session:
            audit(ctx, session, caller, "user.password_fail", user.name, tenant_id=user.tenant_id)
        message = "The old password is wrong. If it is lost, ask a manager to set a new one."
        raise Forbidden(message, code="wrong_password", field="old_password")
    forgive()


def _revoke_tokens(session: Session, user: UserRow) -> None:
    session.execute(delete(TokenRow).where(TokenRow.owner_id == user.id))


def _known_to(caller: Caller) -> Select[UserRow]:
    query = select(UserRow)
    return query if caller.role == Role.ADMIN else query.where(UserRow.tenant_id == caller.tenant_id)


def _view(user: UserRow) -> User:
    return User(
        name=user.name,
        tenant=user.tenant.name,
        role=user.role,
        disabled=user.disabled,
        has_password=user.password_hash is not None,
    )
