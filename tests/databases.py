"""Tests run on SQLite, or each on a new database of the PostgreSQL server that TEST_POSTGRESQL_URL names."""

import os
import secrets

import psycopg

SERVER_URL = os.environ.get("TEST_POSTGRESQL_URL")


def new_database_url():
    """None for SQLite."""
    if not SERVER_URL:
        return None
    name = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(f"{SERVER_URL}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{SERVER_URL}/{name}"
