// Writes and reads an enum, with a parser for the OID that it looked up once.
import assert from "node:assert/strict";
import process from "node:process";
import { setTimeout } from "node:timers/promises";
import pg from "pg";

const client = new pg.Client(process.argv[2]);
await client.connect();
const types = await client.query("SELECT typarray FROM pg_type WHERE typname = 'mood'");
client.setTypeParser(types.rows[0].typarray, (text) => text.slice(1, -1).split(","));
await client.query("SET app.driver = 'node'");

const entry = { today: "glad", week: ["sad", "glad"] };
const write = {
  name: "write",
  text: "INSERT INTO diary (today, week) SELECT $1, $2 FROM running RETURNING today, week",
  values: [entry.today, entry.week],
};
let written = 0;
for (;;) {
  const { rows } = await client.query(write);
  if (rows.length === 0) break;
  assert.deepEqual(rows, [entry]);
  written += 1;
  await setTimeout(20);
}
await client.end();
process.stdout.write(`${written}\n`);
