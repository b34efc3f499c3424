// Command main writes and reads an enum in pipelined batches, with the OIDs that it looked up once.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

const write = "INSERT INTO diary (today, week) SELECT $1, $2 FROM running RETURNING today, week"

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctx := context.Background()
	connection, err := pgx.Connect(ctx, os.Args[1])
	check(err)
	for _, name := range []string{"mood", "_mood"} {
		loaded, err := connection.LoadType(ctx, name)
		check(err)
		connection.TypeMap().RegisterType(loaded)
	}
	_, err = connection.Exec(ctx, "SET app.driver = 'pgx'")
	check(err)

	week := []string{"sad", "glad"}
	for written := 0; ; written++ {
		var readToday string
		var readWeek []string
		batch := &pgx.Batch{}
		batch.Queue("SELECT $1::mood", "fine")
		batch.Queue(write, "glad", week).QueryRow(func(row pgx.Row) error {
			return row.Scan(&readToday, &readWeek)
		})
		err := connection.SendBatch(ctx, batch).Close()
		if errors.Is(err, pgx.ErrNoRows) {
			fmt.Println(written)
			return
		}
		check(err)
		if readToday != "glad" || !slices.Equal(readWeek, week) {
			log.Fatal("read ", readToday, readWeek)
		}
		time.Sleep(20 * time.Millisecond)
	}
}
