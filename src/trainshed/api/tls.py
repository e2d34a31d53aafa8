"""Serving over TLS."""

import asyncio
import socket
import ssl
from pathlib import Path
from typing import Any, NoReturn

import uvicorn

from trainshed.spec.errors import InvalidInput


def load_certificate(cert_file: Path, key_file: Path) -> ssl.SSLContext:
    """Raises InvalidInput, which says which file is at fault. OpenSSL's own errors do not."""
    for field, file in {"tls_cert": cert_file, "tls_key": key_file}.items():
        try:
            file.open("rb").close()
        except OSError as error:
            message = f"{field}: cannot read {file}: {error.strerror}. Name a PEM file that the server's user can read."
            raise InvalidInput(message, field=field) from None
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cert_file)
    except ssl.SSLError:
        message = f"tls_cert: {cert_file} holds no certificate. Name a PEM file with BEGIN CERTIFICATE in it."
        raise InvalidInput(message, field="tls_cert") from None

    def refuse_passphrase() -> NoReturn:
        # OpenSSL would ask at a terminal, which a service does not have.
        message = f"tls_key: {key_file} is encrypted. Remove its passphrase with `openssl pkey -in KEY -out NEW_KEY`."
        raise InvalidInput(message, field="tls_key")

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(cert_file, key_file, refuse_passphrase)
    except ssl.SSLError as error:
        cause = f" ({error.reason.lower().replace('_', ' ')})" if error.reason else ""
        message = f"tls_key: {key_file} is not a usable key for {cert_file}{cause}. Name that certificate's PEM key."
        raise InvalidInput(message, field="tls_key") from None
    return context


async def add_listener(server: uvicorn.Server, listener: socket.socket, context: ssl.SSLContext | None) -> None:
    """Adds a listener to a started server. uvicorn itself encrypts either all of its listeners or none."""
    protocol: Any = server.config.http_protocol_class

    def connect() -> Any:
        return protocol(config=server.config, server_state=server.server_state, app_state=server.lifespan.state)

    loop = asyncio.get_running_loop()
    server.servers.append(await loop.create_server(connect, sock=listener, ssl=context, backlog=server.config.backlog))
