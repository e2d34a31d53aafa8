"""PostgreSQL, by the setting `database_url`."""

from sqlalchemy import Engine, create_engine, event, func, make_url, select
from sqlalchemy.exc import ArgumentError, OperationalError

from trainshed.spec.errors import Conflict, InvalidInput, Unavailable

#: Any number will do that other programs on the same database are unlikely to choose.
_SERVER_LOCK = int.from_bytes(b"shed")


def connect(address: str) -> Engine:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        # The value is not repeated: it may hold a password.
        raise InvalidInput("database_url: write it as postgresql://USER:PASSWORD@HOST/NAME.", field="database_url")
    try:
        engine = create_engine(
            url.set(drivername="postgresql+psycopg"),
            isolation_level="REPEATABLE READ",
            pool_size=8,
            max_overflow=48,
            pool_pre_ping=True,
            connect_args={"connect_timeout": 10},
        )
    except ImportError:
        message = 'PostgreSQL needs an extra. In a clone of Trainshed, run: pip install ".[postgresql]"'
        raise Unavailable(message, code="missing_extra") from None
    _claim(engine)
    return engine


def _claim(engine: Engine) -> None:
    """Two servers with homes of their own would start each other's jobs. The lock ends with its connection."""
    try:
        holder = engine.connect()
        is_ours = holder.scalar(select(func.pg_try_advisory_lock(_SERVER_LOCK)))
    except OperationalError as error:
        cause = " ".join(str(error.orig).split())
        raise Unavailable(f"Cannot reach PostgreSQL: {cause}. Check the setting `database_url`.") from None
    holder.commit()
    holder.detach()
    event.listen(engine, "engine_disposed", lambda _: holder.close())
    if not is_ours:
        engine.dispose()
        raise Conflict(f"Another server is using the database {engine.url.database!r}. Stop it, or use another.")
