"""Writes and reads an enum in binary form, with the OIDs that it looked up once."""

import enum
import sys
import time

import psycopg
from psycopg.types.enum import EnumInfo, register_enum

Mood = enum.Enum("Mood", "sad fine glad")
WRITE = "INSERT INTO diary (today, week) SELECT %b, %b FROM running RETURNING today, week"

with psycopg.connect(sys.argv[1], autocommit=True) as connection:
    register_enum(EnumInfo.fetch(connection, "mood"), connection, Mood)
    connection.execute("SET app.driver = 'psycopg'")
    entry = (Mood.glad, [Mood.sad, Mood.glad])
    written = 0
    while True:
        with connection.transaction():
            row = connection.execute(WRITE, entry, prepare=True, binary=True).fetchone()
        if row is None:
            break
        assert row == entry, row
        written += 1
        time.sleep(0.02)
    print(written)
