import sqlite3
import zlib
from contextlib import closing


def edit(run, table, old, new, forge=False):
    """Change the first row that has `old`, and with `forge` its checksum too. Gives the row's name."""
    with closing(sqlite3.connect(run)) as db, db:
        query = f"SELECT seq, name, body, checksum FROM {table} WHERE instr(body, ?)"
        seq, name, body, checksum = db.execute(query, (old,)).fetchone()
        body = body.replace(old, new, 1)
        checksum = zlib.crc32((name + body).encode()) if forge else checksum
        db.execute(f"UPDATE {table} SET body = ?, checksum = ? WHERE seq = ?", (body, checksum, seq))
    return name
