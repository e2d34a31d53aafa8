"""PostgreSQL, by the setting `database_url`."""

import secrets
import threading
from collections.abc import Callable
from contextlib import suppress

from sqlalchemy import Connection, Engine, create_engine, func, make_url, select, text
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from trainshed.db.faults import driver_words
from trainshed.db.schema import METADATA
from trainshed.spec.errors import Conflict, InvalidInput, Unavailable

#: Any number will do that other programs on the same database are unlikely to choose.
_SERVER_LOCK = int.from_bytes(b"shed")
#: Without these, a connection whose other end has vanished is waited on for hours.
_CONNECTION = {"connect_timeout": 10, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 25_000}
_HOLDER = {"tcp_keepalives_idle": "10", "tcp_keepalives_interval": "5", "tcp_keepalives_count": "3"}
_END_OWN_SESSIONS = text(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = :name AND pid <> pg_backend_pid()"
)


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
            connect_args=_CONNECTION,
        )
        engine.connect().close()
    except ImportError:
        message = 'PostgreSQL needs an extra. In a clone of Trainshed, run: pip install ".[postgresql]"'
        raise Unavailable(message, code="missing_extra") from None
    except OperationalError as error:
        message = f"Cannot reach PostgreSQL: {driver_words(error)}. Check the setting `database_url`."
        raise Unavailable(message) from None
    _declare_partial_indexes()
    return engine


def _declare_partial_indexes() -> None:
    """Not beside the tables, since to name a dialect there would load it into every server."""
    for table in METADATA.tables.values():
        for index in table.indexes:
            index.dialect_kwargs["postgresql_where"] = index.dialect_kwargs.get("sqlite_where")


class Claim:
    """Two servers with homes of their own would start each other's jobs. The lock ends with its connection."""

    def __init__(self, engine: Engine, on_taken: Callable[[], None]) -> None:
        """`on_taken` is also called after each break, in which a standby or another server may have stepped in."""
        self._engine, self._on_taken = engine, on_taken
        self._name = f"trainshed {secrets.token_hex(8)}"
        self._lock = threading.Lock()
        self._holder: Connection | None = None
        #: Set for good once another server has been found to hold the lock.
        self.refusal: Conflict | None = None
        self._take()
        if self.refusal is not None:
            engine.dispose()
            raise self.refusal

    def renew(self) -> None:
        """Takes the lock again if its connection was lost. Raises OperationalError unless it is held."""
        with self._lock:
            if self._holder is not None:
                try:
                    self._holder.scalar(select(1))
                    return
                except DBAPIError:
                    self.close()
            if self.refusal is None:
                self._take()
            if self._holder is None:
                raise OperationalError(None, None, Exception("the server's lock on the database is held elsewhere"))

    def close(self) -> None:
        holder, self._holder = self._holder, None
        if holder is not None:
            # Closing alone would free it a moment later.
            with suppress(DBAPIError):
                if not holder.invalidated:
                    holder.scalar(select(func.pg_advisory_unlock(_SERVER_LOCK)))
            holder.close()

    def _take(self) -> None:
        connection = self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        connection.detach()
        try:
            for setting, value in (_HOLDER | {"application_name": self._name}).items():
                connection.execute(select(func.set_config(setting, value, False)))
            # After a break in the network, PostgreSQL may still count this server's old connection as alive.
            was_ours = bool(connection.execute(_END_OWN_SESSIONS, {"name": self._name}).all())
            if connection.scalar(select(func.pg_try_advisory_lock(_SERVER_LOCK))):
                self._holder = connection
                self._on_taken()
            elif not was_ours:
                message = (
                    f"Another server is using the database {self._engine.url.database!r}. Stop it, or use another."
                )
                self.refusal = Conflict(message, code="database_in_use")
        finally:
            if self._holder is None:
                connection.close()
