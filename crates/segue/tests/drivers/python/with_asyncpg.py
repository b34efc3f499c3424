"""Writes and reads an enum, and looks its type up again on each new connection."""

import asyncio
import sys

import asyncpg

WRITE = "INSERT INTO diary (today, week) SELECT $1, $2 FROM running RETURNING today, week"
ENTRY = ("glad", ["sad", "glad"])


async def look_up_afresh():
    connection = await asyncpg.connect(sys.argv[1])
    assert await connection.fetchval("SELECT $1::mood[]", ENTRY[1]) == ENTRY[1]
    await connection.close()


async def main():
    connection = await asyncpg.connect(sys.argv[1])
    await connection.execute("SET app.driver = 'asyncpg'")
    write = await connection.prepare(WRITE)
    written = 0
    while True:
        async with connection.transaction():
            row = await write.fetchrow(*ENTRY)
        if row is None:
            break
        assert tuple(row) == ENTRY, row
        written += 1
        if written % 50 == 0:
            await look_up_afresh()
        await asyncio.sleep(0.02)
    await connection.close()
    print(written)


asyncio.run(main())
