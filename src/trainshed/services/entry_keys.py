"""What a storage, a judge or a notifier of the catalog keeps encrypted."""

from sqlalchemy.orm import Session

from trainshed.db.resources import EntryRow
from trainshed.services.context import Context
from trainshed.services.secret_key import SecretKey
from trainshed.services.secrets import key_for_encrypting
from trainshed.spec.errors import Unavailable


def store_encrypted(ctx: Context, session: Session, row: EntryRow, value: str | None) -> None:
    row.encrypted = None if value is None else key_for_encrypting(ctx, session).encrypt(value, _label(row))


def read_encrypted(ctx: Context, row: EntryRow, what: str, flag: str) -> str:
    """`what` names the value for a refusal, and `flag` sets it again."""
    if (value := SecretKey(ctx.home.secret_key_file).decrypt(row.encrypted or b"", _label(row))) is None:
        message = f"The {what} of the {row.kind} {row.name!r} was not stored under the server's present key."
        fix = f"An administrator sets it again: trainshed {row.kind} update {row.name} {flag}"
        raise Unavailable(f"{message} {fix}", code="secret_key_lost")
    return value


def _label(row: EntryRow) -> str:
    return f"{row.kind}/{row.name}"
