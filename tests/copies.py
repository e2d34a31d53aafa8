"""Makes many jobs out of a few real ones, in a SQLite database that no server has open."""

import sqlite3
from contextlib import closing


def copy_jobs(database_file, job_ids, number):
    """Copies each job in turn, with its attempts and events. A copy's name is the original's and its own serial."""
    with closing(sqlite3.connect(database_file)) as database, database:
        database.execute("PRAGMA cache_size = -200000")
        (last,) = database.execute("SELECT max(serial) FROM jobs").fetchone()
        serials = dict(database.execute("SELECT id, serial FROM jobs"))
        database.execute("CREATE TEMP TABLE copies (copy INTEGER PRIMARY KEY, original)")
        pairs = ((last + 1 + n, serials[job_ids[n % len(job_ids)]]) for n in range(number))
        database.executemany("INSERT INTO copies VALUES (?, ?)", pairs)
        scattered_id = "printf('c%07x', copy * 2654435761 % 268435456)"
        for table, key, own in (
            ("jobs", "serial", {"id": scattered_id, "name": "name || '-' || copy", "request_key": "'key-' || copy"}),
            ("attempts", "job_serial", {}),
            ("events", "job_serial", {"id": "NULL"}),
        ):
            columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            values = ", ".join((own | {key: "copy"}).get(column, f'"{column}"') for column in columns)
            database.execute(f"INSERT INTO {table} SELECT {values} FROM copies CROSS JOIN {table} ON {key} = original")
