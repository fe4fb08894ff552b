"""The shop's orders and refunds, in SQLite. Arguments come as JSON on standard input."""

import json
import os
import sqlite3
import sys
import time
from decimal import Decimal
from pathlib import Path
from typing import Any

DATABASE = Path("work/shop.db")


def connect() -> sqlite3.Connection:
    DATABASE.parent.mkdir(exist_ok=True)
    db = sqlite3.connect(DATABASE, timeout=30, isolation_level=None)
    db.row_factory = sqlite3.Row
    db.executescript(Path("shop.sql").read_text())
    return db


def find(db: sqlite3.Connection, query: str) -> list[dict[str, Any]]:
    def rows(sql: str, value: str) -> list[dict[str, Any]]:
        return [dict(row) for row in db.execute(sql, [value])]

    orders = rows(
        """SELECT id, email, placed, status, shipping_cents / 100.0 AS shipping, paid_cents / 100.0 AS paid
           FROM totals WHERE lower(?) IN (lower(id), email) ORDER BY placed""",
        query.strip(),
    )
    for order in orders:
        order["items"] = rows("SELECT name, quantity, cents / 100.0 AS price FROM items WHERE id = ?", order["id"])
        order["refunds"] = rows("SELECT cents / 100.0 AS amount, reason FROM refunds WHERE id = ?", order["id"])
    return orders


def refund(db: sqlite3.Connection, key: str, order: str, amount: float, reason: str) -> dict[str, Any]:
    cents = Decimal(str(amount)) * 100
    if cents != int(cents):
        sys.exit(f"{amount} is not a whole number of cents")
    db.execute("BEGIN IMMEDIATE")
    found = db.execute("SELECT paid_cents FROM totals WHERE id = ?", [order]).fetchone()
    if found is None:
        sys.exit(f"there is no order {order}")
    if cents > found["paid_cents"]:
        sys.exit(f"only {found['paid_cents'] / 100:.2f} was paid for {order}")
    earlier = db.execute("SELECT key FROM refunds WHERE id = ?", [order]).fetchone()
    if earlier is None:
        db.execute("INSERT INTO refunds VALUES (?, ?, ?, ?)", [order, key, int(cents), reason])
    elif earlier["key"] != key:
        # Otherwise a large refund could pass the approval as several small ones.
        sys.exit(f"{order} has already been refunded")
    db.execute("COMMIT")
    if earlier is None:
        # The money has moved and Stepkeep does not know yet: the worst moment for a crash.
        time.sleep(float(os.environ.get("PAYMENT_DELAY", "0")))
    return {"order": order, "refunded": amount}


if __name__ == "__main__":
    args = json.load(sys.stdin)
    if sys.argv[1] == "find":
        print(json.dumps(find(connect(), args["query"])))
    else:
        key = os.environ["STEPKEEP_IDEMPOTENCY_KEY"]
        print(json.dumps(refund(connect(), key, args["order"], args["amount"], args["reason"])))
