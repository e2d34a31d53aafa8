"""The file in which `trainshed login` keeps a server's address and a token for it."""

from pathlib import Path

import platformdirs
from pydantic import BaseModel, Field, ValidationError

from trainshed.files import write_private
from trainshed.spec.errors import InvalidInput, TrainshedError


class StoredLogin(BaseModel, defer_build=True):
    url: str
    token: str = Field(repr=False)
    token_id: str


def login_file() -> Path:
    return platformdirs.user_config_path("trainshed", appauthor=False) / "login.json"


def read_login() -> StoredLogin | None:
    file = login_file()
    try:
        return StoredLogin.model_validate_json(file.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValidationError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is damaged"
        message = f"Cannot read the login in {file}: {cause}. Delete it, or run `trainshed login URL` again."
        raise InvalidInput(message, code="bad_login_file") from None


def write_login(login: StoredLogin) -> None:
    file = login_file()
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(file, login.model_dump_json())
    except OSError as error:
        message = f"Cannot store the login in {file}: {error.strerror}. Set XDG_CONFIG_HOME to a writable folder."
        raise TrainshedError(message) from None
