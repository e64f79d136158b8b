package integration

import (
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/internal/postgres"
)

// catalogQuery describes everything in the schema, one object to a row.
const catalogQuery = `
	with class as (select * from pg_class where relnamespace = 'sexton'::regnamespace)
	select concat_ws(' ', pg_get_functiondef(oid), proacl) from pg_proc where pronamespace = 'sexton'::regnamespace
	union all select concat_ws(' ', relkind, relname, relreplident, (select array_agg(replace(o, '''', '') order by o) from unnest(reloptions) o), relacl,
		case relkind when 'v' then pg_get_viewdef(oid, true) when 'i' then pg_get_indexdef(oid) end) from class
	union all select concat_ws(' ', relname, attnum, attname, format_type(atttypid, atttypmod), attcollation::regcollation, attnotnull, attstorage, attidentity,
		(select pg_get_expr(adbin, adrelid) from pg_attrdef where (adrelid, adnum) = (attrelid, attnum)))
		from class join pg_attribute on attrelid = class.oid where attnum > 0 and not attisdropped
	union all select concat_ws(' ', conname, pg_get_constraintdef(oid, true)) from pg_constraint where connamespace = 'sexton'::regnamespace
	union all select pg_get_triggerdef(t.oid) from class join pg_trigger t on tgrelid = class.oid where not tgisinternal
	union all select concat_ws(' ', typname, array_agg(enumlabel order by enumsortorder))
		from pg_type t join pg_enum on enumtypid = t.oid where typnamespace = 'sexton'::regnamespace group by typname
	order by 1`

// definedQuery lists each function, view and trigger, with the transaction that last defined it.
const definedQuery = `
	select oid::regprocedure::text, xmin from pg_proc where pronamespace = 'sexton'::regnamespace
	union all select relname, r.xmin from pg_rewrite r join pg_class c on c.oid = ev_class where relnamespace = 'sexton'::regnamespace
	union all select tgname, t.xmin from pg_trigger t join pg_class c on c.oid = tgrelid where relnamespace = 'sexton'::regnamespace and not tgisinternal`

// difference returns the rows that are in only one of a and b.
func difference(a, b []string) []string {
	return slices.DeleteFunc(slices.Concat(a, b), func(row string) bool { return slices.Contains(a, row) && slices.Contains(b, row) })
}

// restoreFormat1 loads the dump of a database that the first release wrote.
func (r *schemaRig) restoreFormat1() *schemaRig {
	dump, err := os.ReadFile("../release/testdata/format1.sql")
	require.NoError(r.t, err)
	r.exec(string(dump))
	r.pool.Reset() // a dump changes its connection's settings
	return r
}

func TestNewAndMigratedDatabasesAgreeWithTheSources(t *testing.T) {
	t.Parallel()
	fresh, migrated := newSchemaRig(t).migrate(), newSchemaRig(t).restoreFormat1().migrate()
	catalog := fresh.rows(catalogQuery)
	require.Empty(t, difference(catalog, migrated.rows(catalogQuery)), "a database of format 1 is migrated to something else than a new one")

	before := migrated.rows(definedQuery)
	migrated.exec(postgres.Schema("sexton").Qualify(postgres.Definitions()))
	assert.Empty(t, difference(catalog, migrated.rows(catalogQuery)), "sql/functions has changed since its format was frozen, and needs a new one")
	stale := slices.DeleteFunc(migrated.rows(definedQuery), func(row string) bool { return !slices.Contains(before, row) })
	assert.Empty(t, stale, "sql/functions does not define these, so the migration must drop them")

	definitions := regexp.MustCompile(`(?m)^create or replace (function|view|trigger) `).FindAllString(postgres.Definitions(), -1)
	assert.Len(t, definitions, len(before)-len(stale), "each function, view and trigger has one definition")
}

// Postgres looks up what a PL/pgSQL function names only when it gets there, which may be in a rare case.
func TestSourcesNameOnlyWhatExists(t *testing.T) {
	t.Parallel()
	existing := newSchemaRig(t).migrate().rows(`
		select proname from pg_proc where pronamespace = 'sexton'::regnamespace
		union select relname from pg_class where relnamespace = 'sexton'::regnamespace
		union select typname from pg_type where typnamespace = 'sexton'::regnamespace`)
	var missing []string
	for _, match := range regexp.MustCompile(`\bsexton\.([a-z]\w*)`).FindAllStringSubmatch(postgres.Definitions(), -1) {
		if !slices.Contains(existing, "("+match[1]+")") {
			missing = append(missing, match[0])
		}
	}
	assert.Empty(t, missing)
}

func TestMigrationRewritesAndIndexesNoBigTable(t *testing.T) {
	t.Parallel()
	const files = `select relname, relfilenode from pg_class where oid in (
		select unnest(array[indrelid, indexrelid]) from pg_index where indrelid = any ('{sexton.task, sexton.event, sexton.ready}'::regclass[])) order by 1`
	const versions = `select xmin from sexton.task union all select xmin from sexton.event union all select xmin from sexton.ready`
	r := newSchemaRig(t).restoreFormat1()
	filesBefore, versionsBefore := r.rows(files), r.rows(versions)
	r.migrate()
	assert.Equal(t, filesBefore, r.rows(files))
	assert.Equal(t, versionsBefore, r.rows(versions))
}

// The transactions lock the tables in the orders that format 1's exchanges, enqueues and readers do, and one of them is always under way.
func TestMigrationGetsItsLocksBetweenBusyWorkersAndFailsNone(t *testing.T) {
	t.Parallel()
	r := newSchemaRig(t).restoreFormat1()
	r.exec(`insert into sexton.worker select 'busy' || i, 60000000, now(), now(), null, false, 0, '{}', '{}' from generate_series(0, 2) i`)
	const pause = `select pg_sleep(0.005);`
	scripts := []string{
		`lock sexton.task in row exclusive mode;` + pause + `lock sexton.ready, sexton.tally in row exclusive mode`,
		`select from sexton.tasks;` + pause,
	}
	for i := range 3 {
		scripts = append(scripts, fmt.Sprintf(`select pg_advisory_xact_lock_shared(sexton.lock_key('exchange', 'busy%d'));
			lock sexton.running, sexton.event, sexton.tally in row exclusive mode;`, i)+pause+
			`lock sexton.worker, sexton.ready, sexton.task in access share mode;`+pause)
	}
	var (
		workers sync.WaitGroup
		done    atomic.Bool
		commits atomic.Int64
	)
	defer workers.Wait()
	defer done.Store(true)
	for _, script := range scripts {
		workers.Go(func() {
			for !done.Load() {
				if !assert.NoError(t, pgx.BeginFunc(r.ctx, r.pool, func(tx pgx.Tx) error {
					_, err := tx.Exec(r.ctx, script)
					return err
				})) {
					return
				}
				commits.Add(1)
			}
		})
	}
	await(t, "the workers are busy", func() bool { return commits.Load() > 20 })

	// A migration tool does not try again, as Migrate would.
	require.NoError(t, r.begin(r.st.Migrations()[1]).Commit(r.ctx))
}

func TestMigrationLetsWorkGoOnWhileALongReaderKeepsItWaiting(t *testing.T) {
	t.Parallel()
	r := newSchemaRig(t).restoreFormat1()
	reader := r.begin(`select from sexton.event`)
	result := make(chan error, 1)
	go func() { result <- r.st.Migrate(r.ctx) }()
	r.awaitRow(`select from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'`)

	ctx, cancel := context.WithTimeout(r.ctx, patience)
	defer cancel()
	_, err := r.pool.Exec(ctx, `begin; lock sexton.task, sexton.ready, sexton.running, sexton.event in row exclusive mode; commit`)
	require.NoError(t, err)
	require.Empty(t, result)
	require.NoError(t, reader.Commit(r.ctx))
	require.NoError(t, receive(t, result))
}

// A call that waits for the migration's locks goes on in the function of format 1 that it had begun.
func TestCallsOfFormat1ThatWaitedForTheMigrationSucceedOrChangeNothing(t *testing.T) {
	t.Parallel()
	r := newSchemaRig(t)
	enqueue := func(id string) string {
		return `select sexton.enqueue('{1}', true, false, '{` + id + `}', '{0}', null, null, null, null,
			'{1}', '{k}', '{q}', '{0}', '{f}', '{3}', '{5}', '{null}', '{null}')`
	}
	r.exec(r.st.Migrations()[0] + enqueue("running") + ";" + enqueue("pending") + `;
		insert into sexton.worker values ('w', 3600000000, now(), now(), null, false, 0, '{}', '{}');
		with claimed as (delete from sexton.ready where seq = 1 returning *)
		insert into sexton.running (token, due, started_at, attempt, failures, crashes, unknown, counted, on_failed, worker, kind, queue, seq, step)
		select 1, due, now(), 1, 0, 0, false, false, false, 'w', kind, queue, seq, step from claimed`)
	const cancel = `select sexton.change('cancel', '{pending}', '', '', '')`

	migration := r.begin(r.st.Migrations()[1])
	results := map[string]chan error{enqueue("new"): nil, `select sexton.complete(1, 1, null)`: nil, cancel: nil}
	for call := range results {
		result := make(chan error, 1)
		results[call] = result
		go func() {
			_, err := r.pool.Exec(r.ctx, call)
			result <- err
		}()
	}
	r.awaitRow(`select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock' having count(*) = 3`)
	require.NoError(t, migration.Commit(r.ctx))
	for call, result := range results {
		if err := receive(t, result); call == cancel {
			require.ErrorContains(t, err, "SQLSTATE 42883", "docs/operations.md says so")
		} else {
			require.NoError(t, err, call)
		}
	}
	const states = `select id, state from sexton.tasks order by id`
	require.Equal(t, []string{"(new,pending)", "(pending,pending)", "(running,done)"}, r.rows(states))
	r.exec(cancel)
	require.Contains(t, r.rows(states), "(pending,canceled)")
}

func TestRolesKeepWorkingThroughAMigrationThatAddsTables(t *testing.T) {
	t.Parallel()
	owner := connect(t, deployServer(t).URL("postgres"))
	owner.exec(t, owner.Store.Migrations()[0]+deployTables+`;
		create role app login; grant all on ledger, orders to app;
		create role reader login; grant usage on schema sexton to reader; grant select on sexton.tasks to reader`)
	for _, grant := range deployGrants {
		owner.exec(t, "grant "+grant+" to app")
	}
	require.NoError(t, owner.Store.Migrate(t.Context()))

	deployTour(t, connect(t, owner.URL+"&user=app"))
	require.Zero(t, owner.count(t, `select count(*) from pg_tables where schemaname = 'sexton'
		and not has_table_privilege('app', schemaname || '.' || tablename, 'insert')`))
	require.Equal(t, 1, owner.count(t, `select count(*) from information_schema.table_privileges where grantee = 'reader'`))
}

func TestMigrationFilesComeAfterThoseThatAreThere(t *testing.T) {
	t.Parallel()
	r := newSchemaRig(t)
	names := func(tool string, existing ...string) []string {
		files, err := r.st.MigrationFiles(tool, existing)
		require.NoError(t, err)
		return slices.Sorted(maps.Keys(files))
	}
	assert.Equal(t, []string{"00001_sexton_format_1.sql", "00002_sexton_format_2.sql"}, names("goose", "README.md"))
	assert.Equal(t, []string{"000010_sexton_format_2.up.sql"}, names("golang-migrate", "000009_a.down.sql", "000003_sexton_format_1.up.sql", "99.txt"))
	assert.Equal(t, []string{"20260102030500_sexton_format_1.sql", "20260102030501_sexton_format_2.sql"},
		names("goose", "20260102030405_orders.sql", "20260102030459_backfill.go"))
	_, err := r.st.MigrationFiles("flyway", nil)
	assert.ErrorIs(t, err, sexton.ErrInvalid)

	files, err := r.st.MigrationFiles("plain", nil)
	require.NoError(t, err)
	for _, name := range slices.Repeat(slices.Sorted(maps.Keys(files)), 2) {
		r.exec(files[name])
	}
	assert.Empty(t, difference(newSchemaRig(t).migrate().rows(catalogQuery), r.rows(catalogQuery)))
}
