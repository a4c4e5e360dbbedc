package postgres_test

import (
	"context"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/mcpsafe/mcpsafe/store/postgres"
)

func Example() {
	store, err := postgres.Open(context.Background(), os.Getenv("DATABASE_URL"), nil)
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close() // after the guards that have it as their Config.Store
}

func ExampleOpenPool() {
	var pool *pgxpool.Pool // the application's own

	store, err := postgres.OpenPool(context.Background(), pool, &postgres.Options{Schema: "agents"})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close() // leaves the pool open
}
