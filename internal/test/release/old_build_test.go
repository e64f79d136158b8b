package release

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/internal/test/pgtest"
)

// firstRelease is the commit that wrote format 1, and whose builds must keep running on format 2.
const firstRelease = "f56831598748821687aaf680397a68b0287794af"

// checkOutFirstRelease returns a directory with that commit's files.
func checkOutFirstRelease(t *testing.T) string {
	dir := t.TempDir()
	archive := filepath.Join(dir, "release.tar")
	if output, err := exec.Command("git", "-C", root, "archive", "-o", archive, firstRelease).CombinedOutput(); err != nil {
		pgtest.Missing(t, "this test needs git and the repository's history: %v: %s", err, output)
	}
	runIn(t, dir, "tar", "-xf", archive)
	return dir
}

func runIn(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

// host is a running build of testdata/host.
type host struct {
	t       *testing.T
	input   io.Writer
	replies *bufio.Scanner
}

// startHost builds the host against the code in a directory. When the test ends it stops, and must have logged no error.
func startHost(t *testing.T, code, url, name string) host {
	program := filepath.Join(t.TempDir(), name)
	runIn(t, code, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", program, must(filepath.Abs("testdata/host/main.go")))
	var log strings.Builder
	cmd := exec.Command(program, url, name)
	cmd.Stderr = &log
	input, output := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		assert.NoError(t, input.Close())
		assert.NoError(t, cmd.Wait())
		for line := range strings.Lines(log.String()) {
			// A call that is under way while the migration commits may miss a helper that it dropped. It is repeated at no cost.
			assert.Regexp(t, `will be repeated.* failures=1 .*SQLSTATE 42883`, line, "in the log of %s", name)
			assert.Equal(t, "old", name)
		}
	})
	return host{t, input, bufio.NewScanner(output)}
}

func (h host) do(commands ...string) {
	h.t.Helper()
	for _, command := range commands {
		must(fmt.Fprintln(h.input, command))
		require.True(h.t, h.replies.Scan(), "the host exited in %s", command)
	}
}

func TestOldBuildAndNewDrainOneDatabaseTogether(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), pgtest.URL(t)
	pool := must(pgxpool.New(ctx, url))
	t.Cleanup(pool.Close)
	must(pool.Exec(ctx, `create table ledger (what text, host text); create table orders (id text primary key)`))
	count := func(query string) (n int) {
		require.NoError(t, pool.QueryRow(ctx, query).Scan(&n))
		return n
	}
	await := func(query string, want int) {
		t.Helper()
		for began := time.Now(); count(query) < want; time.Sleep(20 * time.Millisecond) {
			require.Less(t, time.Since(began), 2*time.Minute, "waiting for %d from: %s", want, query)
		}
	}
	old, current := startHost(t, checkOutFirstRelease(t), url, "old"), startHost(t, root, url, "new")

	old.do("migrate", "start", "enqueue")
	await(`select count(*) from ledger where what like 'sexton:cron:%'`, 1)
	const definition = `select convert_from(state, 'UTF8')::jsonb ->> 'definition' from sexton.cursor where name = 'cron/ticks'`
	var before, after string
	require.NoError(t, pool.QueryRow(ctx, definition).Scan(&before))
	require.Equal(t, 1, count(`select max(version) from sexton.migration`))

	old.do("enqueue")
	current.do("migrate", "start")
	old.do("migrate") // as after its restart
	// Each build must be seen to run what the other enqueued.
	rounds := 2
	for ; count(`select count(distinct host) from ledger where what like 'book-%' and what not like 'book-' || host || '%'`) < 2; rounds += 2 {
		require.Less(t, rounds, 100)
		must(pool.Exec(ctx, `insert into orders select 'order-' || gen_random_uuid() from generate_series(1, 10)`))
		old.do("enqueue", "inspect")
		current.do("enqueue", "inspect")
	}
	await(`select count(*) from sexton.tasks where kind = 'book' and state = 'done'`, 100*rounds)
	await(`select count(distinct what) from ledger where what like 'order-%'`, count(`select count(*) from orders`))
	const ticks = `select count(*) from ledger where what like 'sexton:cron:%'`
	await(ticks, count(ticks)+2)

	assert.Equal(t, 100*rounds, count(`select count(*) from ledger where what like 'book-%'`))
	assert.Zero(t, count(`select count(*) - count(distinct what) from ledger`), "something was written twice")
	require.NoError(t, pool.QueryRow(ctx, definition).Scan(&after))
	assert.Equal(t, before, after, "the two builds take one schedule for two")

	// The old build can read a workflow, although it cannot run one.
	s := must(sexton.NewScheduler(must(sexton.NewPostgresStore(pool, sexton.PostgresConfig{})), sexton.Config{}))
	waiter := sexton.NewKind[string]("waiter", sexton.Tenant("acme"))
	sexton.Register(s, waiter, func(ctx context.Context, _ *sexton.Task[string]) error {
		_, err := sexton.NewSignal[bool]("go").Await(ctx, "forever", sexton.Forever)
		return err
	})
	require.NoError(t, s.Start(ctx))
	must(s.Enqueue(ctx, waiter.With("w")))
	await(`select count(*) from sexton.history where reason = 'waiting'`, 1)
	old.do("inspect")
	require.NoError(t, s.Stop(ctx))
}

// The release's own suite sends every statement that its build has.
func TestOldBuildPassesItsConformanceSuiteOnTodaysFormat(t *testing.T) {
	t.Parallel()
	pool, code := pgtest.Pool(t), checkOutFirstRelease(t)
	// The release runs every file of its one migration, and puts its own schema in place of this name.
	later := strings.Join(must(sexton.NewPostgresStore(pool, sexton.PostgresConfig{})).Migrations()[1:], "\n")
	later = strings.ReplaceAll(later, `"sexton".`, "sexton.")
	require.NoError(t, os.WriteFile(code+"/internal/postgres/migrations/0001/z_later_formats.sql", []byte(later), 0o644))

	output := runIn(t, code, "env", "SEXTON_TEST_DATABASE_URL="+pool.Config().ConnString(), "go", "test", "-vet=off", "-v", "-run", "^TestConformance$", "./internal/pgtests")
	assert.Greater(t, strings.Count(output, "--- PASS"), 100)
}
