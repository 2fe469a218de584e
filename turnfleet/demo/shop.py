"""A stand-in for a shop's own services. Its books are an SQLite file, which the policy and the tools share."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

BOOKS_VARIABLE = "SHOP_BOOKS"
_DEFAULT_BOOKS = "shop.sqlite3"
_LOOKUP_SECONDS = 0.1
_BANK_SECONDS = 0.5

_TABLES = """
CREATE TABLE IF NOT EXISTS refunds (key TEXT PRIMARY KEY, customer TEXT, order_id TEXT, cents INTEGER);
CREATE TABLE IF NOT EXISTS referrals (call_id TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS warehouse_notes (order_id TEXT, note TEXT);
"""


class Order(NamedTuple):
    id: str
    customer: str
    item: str
    cents: int
    parcel: str


_ORDERS = (
    Order("A17", "ada", "blue teapot", 4200, "lost in transit"),
    Order("A18", "ada", "set of cups", 1800, "delivered"),
    Order("B42", "ben", "kettle", 6500, "out for delivery"),
)


def fetch(order_id: str) -> Order | None:
    time.sleep(_LOOKUP_SECONDS)
    return next((order for order in _ORDERS if order.id == order_id), None)


def wait_for_bank() -> None:
    time.sleep(_BANK_SECONDS)


class Books:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._run = database.execute

    def refunded_to(self, customer: str) -> int:
        return sum(cents for (cents,) in self._run("SELECT cents FROM refunds WHERE customer = ?", [customer]))

    def refundable(self, order: Order) -> int:
        refunds = self._run("SELECT cents FROM refunds WHERE order_id = ?", [order.id])
        return order.cents - sum(int(cents) for (cents,) in refunds)

    def has_refund(self, key: str) -> bool:
        return bool(self._run("SELECT 1 FROM refunds WHERE key = ?", [key]).fetchone())

    def add_refund(self, key: str, order: Order, cents: int) -> None:
        self._run("INSERT INTO refunds VALUES (?, ?, ?, ?)", [key, order.customer, order.id, cents])

    def has_referral(self, call_id: str) -> bool:
        return bool(self._run("SELECT 1 FROM referrals WHERE call_id = ?", [call_id]).fetchone())

    def add_referral(self, call_id: str) -> None:
        self._run("INSERT OR IGNORE INTO referrals VALUES (?)", [call_id])

    def add_warehouse_note(self, order: Order, note: str) -> None:
        self._run("INSERT INTO warehouse_notes VALUES (?, ?)", [order.id, note])


@contextmanager
def books() -> Iterator[Books]:
    """One transaction, which has the books to itself."""
    with closing(sqlite3.connect(os.getenv(BOOKS_VARIABLE) or _DEFAULT_BOOKS)) as database, database:
        database.executescript(f"BEGIN IMMEDIATE; {_TABLES}")
        yield Books(database)
