package integration

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/lib/pq"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/internal/test/pgtest"
	"github.com/sexton/sexton/store"
	"github.com/sexton/sexton/store/storetest"
)

func TestConformance(t *testing.T) {
	runConformance(t, pgtest.URL(t), pgx.QueryExecModeCacheStatement, nil)
}

// TestConformance covers the default mode.
func TestConformanceInEveryQueryMode(t *testing.T) {
	for _, mode := range []pgx.QueryExecMode{
		pgx.QueryExecModeCacheDescribe, pgx.QueryExecModeDescribeExec, pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol,
	} {
		t.Run(mode.String(), func(t *testing.T) { runConformance(t, pgtest.URL(t), mode, nil) })
	}
}

func TestConformanceThroughPgBouncer(t *testing.T) {
	bouncer := pgtest.Bouncer(t, pgtest.Server(t, map[string]string{"fsync": "off"}))
	runConformance(t, bouncer.URL("postgres"), pgx.QueryExecModeExec, nil)
}

// lib/pq is the driver that takes the fewest types of argument.
func TestConformanceWithDatabaseSQL(t *testing.T) {
	url := pgtest.URL(t)
	connector, err := pq.NewConnector(url)
	require.NoError(t, err)
	db := sql.OpenDB(connector)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	runConformance(t, url, pgx.QueryExecModeCacheStatement, db)
}

// completeOnDB begins Complete's transactions on a database/sql handle, if it has one.
type completeOnDB struct {
	store.Store
	db *sql.DB
}

func (s completeOnDB) Complete(ctx context.Context, req store.CompleteRequest) error {
	req.DB = s.db
	return s.Store.Complete(ctx, req)
}

func runConformance(t *testing.T, url string, mode pgx.QueryExecMode, db *sql.DB) {
	config, err := pgxpool.ParseConfig(url)
	require.NoError(t, err)
	// A rule holds one connection in a transaction while it uses another.
	config.ConnConfig.DefaultQueryExecMode, config.MaxConns = mode, 2*schemaShelfSize+4
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(pool.Close)

	shelf := newSchemaShelf(pool)
	storetest.Run(t, func(t *testing.T) store.Store { return completeOnDB{shelf.lend(t), db} })
}

const schemaShelfSize = 4

// schemaShelf lends out migrated schemas, since emptying one costs far less than making one.
type schemaShelf struct {
	pool  *pgxpool.Pool
	slots chan struct{}

	mu   sync.Mutex
	made int
	free []string
}

func newSchemaShelf(pool *pgxpool.Pool) *schemaShelf {
	return &schemaShelf{pool: pool, slots: make(chan struct{}, schemaShelfSize)}
}

// lend returns a new store on an empty schema, which goes back when the test ends.
func (s *schemaShelf) lend(t interface {
	require.TestingT
	Cleanup(func())
}) *sexton.PostgresStore {
	s.slots <- struct{}{}
	t.Cleanup(func() { <-s.slots })

	s.mu.Lock()
	if len(s.free) == 0 {
		s.made++
		s.free = append(s.free, fmt.Sprint("shelf_", s.made))
	}
	schema := s.free[0]
	s.free = s.free[1:]
	s.mu.Unlock()

	st, err := sexton.NewPostgresStore(s.pool, sexton.PostgresConfig{Schema: schema})
	require.NoError(t, err)
	require.NoError(t, st.Migrate(context.Background()))
	t.Cleanup(func() {
		// In the order of their names, running is emptied before worker, as the schema demands.
		_, err := s.pool.Exec(context.Background(), `do $$
			declare name text;
			begin
				for name in select tablename from pg_tables where schemaname = '`+schema+`' and tablename <> 'migration' order by 1 loop
					execute format('delete from `+schema+`.%I', name);
				end loop;
			end $$`)
		require.NoError(t, err)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.free = append(s.free, schema)
	})
	return st
}
