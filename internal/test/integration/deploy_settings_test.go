package integration

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/internal/test/pgtest"
	"github.com/sexton/sexton/store"
)

// deployGrants is what docs/operations.md lists.
var deployGrants = []string{
	"usage on schema sexton",
	"select on all tables in schema sexton",
	"insert on all tables in schema sexton",
	"update on all tables in schema sexton",
	"delete on all tables in schema sexton",
	"usage on sequence sexton.task_seq",
}

func TestRoleWithoutDDLRightsDoesEverythingAfterMigration(t *testing.T) {
	t.Parallel()
	server := deployServer(t)
	owner := connect(t, server.URL("postgres"))
	owner.exec(t, `create role migrator login; create role app login; create schema sexton authorization migrator;
		revoke all on database postgres from public; grant connect on database postgres to migrator, app;
		revoke create on schema public from public;`+deployTables+`; grant select, insert, update on ledger, orders to app`)
	migrator, app := connect(t, owner.URL+"&user=migrator"), connect(t, owner.URL+"&user=app")
	require.NoError(t, migrator.Store.Migrate(t.Context()))
	for _, grant := range deployGrants {
		migrator.exec(t, "grant "+grant+" to app")
	}
	for _, ddl := range []string{`create table sexton.t ()`, `create temporary table t ()`, `create schema s`, `truncate sexton.task`} {
		_, err := app.Pool.Exec(t.Context(), ddl)
		require.ErrorContains(t, err, "permission denied", ddl)
	}

	// None of the grants can be spared.
	s := newScheduler(t, app.Store, sexton.Config{})
	for _, grant := range deployGrants {
		migrator.exec(t, "revoke "+grant+" from app")
		receipt, err := s.Enqueue(t.Context(), sexton.NewKind[int]("probe").With(0))
		if err == nil {
			_, err = s.Cancel(t.Context(), receipt.ID)
		}
		if err == nil {
			err = s.Delete(t.Context(), receipt.ID)
		}
		require.ErrorContains(t, err, "permission denied", grant)
		migrator.exec(t, "grant "+grant+" to app")
	}
	deployTour(t, app)

	// Recovery needs no further right to end a lost worker's open transaction.
	ctx := t.Context()
	require.Error(t, app.Store.Complete(ctx, store.CompleteRequest{Worker: "frozen", Write: func(tx any) ([]byte, error) {
		_, err := app.Store.Heartbeat(ctx, store.HeartbeatRequest{Join: true, Worker: store.Worker{ID: "frozen", Lease: time.Millisecond}})
		require.NoError(t, err)
		await(t, "the transaction is ended", func() bool {
			_, err := app.Store.Recover(ctx, store.RecoverRequest{Limit: 10})
			require.NoError(t, err)
			return owner.count(t, `select count(*) from pg_stat_activity where pid = $1`, tx.(pgx.Tx).Conn().PgConn().PID()) == 0
		})
		return nil, nil
	}}))

	owner.exec(t, `create role reader login; grant connect on database postgres to reader`)
	migrator.exec(t, `grant usage on schema sexton to reader; grant select on sexton.tasks, sexton.history to reader`)
	require.Positive(t, connect(t, owner.URL+"&user=reader").count(t, `select count(*) from sexton.tasks join sexton.history using (id)`))
}

func TestHostsDefaultsBreakNothing(t *testing.T) {
	t.Parallel()
	server := pgtest.Server(t, map[string]string{"fsync": "off", "wal_level": "logical", "max_connections": "200"})
	admin := connect(t, server.URL("postgres"))
	formats := []string{"search_path = ''", "DateStyle = 'SQL, DMY'", "TimeZone = 'Asia/Kathmandu'", "IntervalStyle = sql_standard",
		"bytea_output = escape", "standard_conforming_strings = off", "extra_float_digits = -15"}
	for name, host := range map[string]struct {
		database, role []string
		create, setup  string
		mode           string
	}{
		"serializable": {database: []string{"default_transaction_isolation = serializable"}},
		"read_only":    {role: []string{"default_transaction_read_only = on", "default_transaction_isolation = 'repeatable read'"}},
		"timeouts": {database: []string{"synchronous_commit = off"},
			role: []string{"statement_timeout = '10s'", "lock_timeout = '1ms'", "idle_in_transaction_session_timeout = '10s'"}},
		"formats":         {database: formats},
		"formats_as_text": {role: formats, mode: "exec"},
		"danish":          {create: "template template0 locale_provider icu icu_locale 'da-u-kn-true'"},
		"publication":     {setup: "alter table ledger replica identity full; create publication everything for all tables"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if host.create != "" && admin.count(t, `select (current_setting('server_version_num')::int >= 150000)::int * count(*) from pg_collation where collprovider = 'i'`) == 0 {
				t.Skip("this server cannot give a database an ICU collation")
			}
			admin.exec(t, fmt.Sprintf(`create role %s login superuser`, name))
			admin.exec(t, fmt.Sprintf(`create database %s %s`, name, host.create))
			connect(t, server.URL(name)).exec(t, deployTables+";"+host.setup)
			for _, setting := range host.database {
				admin.exec(t, fmt.Sprintf(`alter database %s set %s`, name, setting))
			}
			for _, setting := range host.role {
				admin.exec(t, fmt.Sprintf(`alter role %s set %s`, name, setting))
			}
			url := server.URL(name) + "&user=" + name
			if host.mode != "" {
				url += "&default_query_exec_mode=" + host.mode
			}
			deployTour(t, connect(t, url))
		})
	}
}

// The triggers see the settings that are in force when the library's transactions commit.
func TestLibrarysCommitsAreDurableAndUnhurriedWhateverTheDefaults(t *testing.T) {
	t.Parallel()
	db := deployMigrate(t, pgtest.URL(t))
	db.exec(t, `
		create table seen (what text, settings text);
		create function note() returns trigger language plpgsql as $$
		begin
			insert into public.seen values (tg_table_name, concat_ws(' ', current_setting('synchronous_commit'),
				current_setting('statement_timeout'), current_setting('lock_timeout'), current_setting('transaction_isolation')));
			return null;
		end $$;
		create constraint trigger note after insert on sexton.task initially deferred for each row execute function note();
		create constraint trigger note after insert on sexton.running initially deferred for each row execute function note();
		create constraint trigger note after insert on ledger initially deferred for each row execute function note();
		do $$
		declare setting text;
		begin
			foreach setting in array '{synchronous_commit = off, statement_timeout = 20000, lock_timeout = 20000,
				default_transaction_isolation = serializable}'::text[]
			loop
				execute format('alter database %I set %s', current_database(), setting);
			end loop;
		end $$`)
	s := newScheduler(t, connect(t, db.URL).Store, sexton.Config{})
	sexton.Register(s, deployEntry, deployWrite[string])
	start(t, s)
	ended(t, s, enqueue(t, s, deployEntry.With("")))

	rows, _ := db.Pool.Query(t.Context(), `select distinct what || ': ' || settings from seen order by 1`)
	seen, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(t, err)
	require.Equal(t, "ledger: on 20s 20s serializable\nrunning: on 1min 0 read committed\ntask: on 1min 0 read committed", strings.Join(seen, "\n"))
}

// The handlers only insert, so any serialization failure would come from the library's own tables.
func TestSerializableDefaultCostsHandlersNoAttempts(t *testing.T) {
	t.Parallel()
	type task = *sexton.Task[string]
	const tasks = 200
	var (
		db    = deployMigrate(t, pgtest.URL(t))
		s     = newScheduler(t, connect(t, db.URL+"&default_transaction_isolation=serializable&pool_max_conns=8").Store, sexton.Config{Lease: ampleLease})
		later = sexton.NewKind[string]("later")
	)
	followUp := func(opts func(task) []sexton.Option) func(context.Context, task) error {
		return func(ctx context.Context, t task) error {
			return t.Complete(ctx, func(tx pgx.Tx) error {
				_, err := s.WithTx(tx).Enqueue(ctx, later.With("", opts(t)...))
				return err
			})
		}
	}
	handlers := map[string]func(context.Context, task) error{
		"write":     deployWrite[string],
		"follow-up": followUp(func(task) []sexton.Option { return nil }),
		"follow-up with options": followUp(func(t task) []sexton.Option {
			return []sexton.Option{sexton.ID("after " + t.ID), sexton.Key(t.Key), sexton.Debounce(time.Hour)}
		}),
		"steps": func(ctx context.Context, t task) error {
			for _, name := range []string{"a", "b"} {
				if _, err := sexton.StepTx(ctx, name, func(pgx.Tx) (int, error) { return 0, nil }); err != nil {
					return err
				}
			}
			return deployWrite(ctx, t)
		},
	}
	for name, handler := range handlers {
		sexton.Register(s, sexton.NewKind[string](name), handler, sexton.Backoff(deploySoon), sexton.KeyLimit(1), sexton.TenantLimit(20))
	}
	sexton.RegisterBatch(s, sexton.NewKind[string]("batch"), 2, 0, func(ctx context.Context, b *sexton.Batch[string]) error {
		return b.Complete(ctx, func(pgx.Tx) error { return nil })
	}, sexton.Backoff(deploySoon))
	start(t, s)

	for _, name := range append(slices.Collect(maps.Keys(handlers)), "batch") {
		specs := make([]sexton.Spec, tasks)
		for i := range specs {
			specs[i] = sexton.NewKind[string](name).With("", sexton.Key(fmt.Sprint(i%50)), sexton.Tenant(fmt.Sprint(i%5)))
		}
		_, err := s.EnqueueMany(t.Context(), specs)
		require.NoError(t, err)
		await(t, name+" is done", func() bool {
			return db.count(t, `select count(*) from sexton.tasks where kind = $1 and state = 'done'`, name) == tasks
		})
		assert.Equal(t, tasks, db.count(t, `select sum(attempt) from sexton.tasks where kind = $1`, name), name)
	}
}
