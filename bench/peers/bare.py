"""The machine's own limits, with no runtime."""

import json
import os
import socket
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from results import expect
from workload import expect_durable, main, stopwatch


def chain(store: str, size: int) -> None:
    """One commit of one row for each step."""
    with closing(sqlite3.connect(store, isolation_level=None)) as connection:
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE steps (value BLOB)")
        expect_durable(connection)
        row = (os.urandom(100),)
        with stopwatch():
            for _ in range(size):
                connection.execute("INSERT INTO steps VALUES (?)", row)
        expect(connection.execute("SELECT count(*) FROM steps").fetchone()[0], size)


def send(lengths: str, count: int) -> None:
    """Sends the provider a request of each length in a JSON file."""
    url, ending = urlsplit(os.environ["OPENAI_BASE_URL"]), b'{"role": "user"}'
    wanted = json.loads(Path(lengths).read_text())
    expect(len(wanted), count)
    with socket.create_connection((url.hostname, url.port or 80)) as connection, stopwatch():
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        for length in wanted:
            connection.sendall(b"POST / HTTP/1.1\r\ncontent-length: %d\r\n\r\n%s" % (length, ending.rjust(length)))
            expect(b"tool_calls" in connection.recv(4096), True)


if __name__ == "__main__":
    main(chain, send)
