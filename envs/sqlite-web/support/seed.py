"""Creates the database that the app browses."""

import itertools
import sqlite3

SCHEMA = """
CREATE TABLE supplier (id INTEGER PRIMARY KEY, title TEXT NOT NULL, region TEXT);
CREATE TABLE shelf (id INTEGER PRIMARY KEY, code TEXT NOT NULL, capacity INTEGER);
CREATE TABLE part (
    id INTEGER PRIMARY KEY,
    label TEXT NOT NULL,
    quantity INTEGER DEFAULT 0,
    price REAL,
    supplier_id INTEGER REFERENCES supplier (id) ON DELETE SET NULL,
    shelf_id INTEGER REFERENCES shelf (id) ON DELETE SET NULL
);
CREATE INDEX part_label ON part (label);
CREATE VIEW low_stock AS SELECT label, quantity FROM part WHERE quantity < 60;
CREATE TRIGGER no_negative_stock BEFORE UPDATE OF quantity ON part WHEN NEW.quantity < 0
BEGIN SELECT RAISE(ABORT, 'quantity is negative'); END;
"""
SUPPLIERS = [
    ("Upland foundry", "North"),
    ("Harbour depot", "West"),
    ("Valley mill", "South"),
    ("Canal works", "East"),
]
SHELVES = [("Front rack", 120), ("Back rack", 340), ("Loft", 90), ("Cellar", 510), ("Yard", 260)]
METALS = ["Steel", "Brass", "Zinc", "Copper"]
KINDS = ["hinge", "bolt", "washer", "rivet", "spring", "bracket", "clamp"]

parts = [
    (f"{metal} {kind}", n * 37 % 190 + 5, (n * 53 % 400 + 25) / 100, n % 4 + 1, n % 5 + 1)
    for n, (metal, kind) in enumerate(itertools.product(METALS, KINDS))
]
db = sqlite3.connect("/state/stock.db")
db.executescript(SCHEMA)
db.executemany("INSERT INTO supplier VALUES (NULL, ?, ?)", SUPPLIERS)
db.executemany("INSERT INTO shelf VALUES (NULL, ?, ?)", SHELVES)
db.executemany("INSERT INTO part VALUES (NULL, ?, ?, ?, ?, ?)", parts)
db.commit()
db.close()
