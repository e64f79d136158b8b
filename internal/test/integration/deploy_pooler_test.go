package integration

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/internal/test/pgtest"
)

// deployListeners counts the connections that are listening.
const deployListeners = `select count(*) from pg_stat_activity where query like 'listen %' and state = 'idle'`

// deployAdvice counts the lines of a log that name ListenPool.
type deployAdvice struct{ atomic.Int64 }

func (a *deployAdvice) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "ListenPool") {
		a.Add(1)
	}
	return len(line), nil
}

// deployBehindPgBouncer returns a direct connection, and the URL through the pooler.
func deployBehindPgBouncer(t *testing.T) (direct database, url string) {
	server := deployServer(t)
	return deployMigrate(t, server.URL("postgres")), pgtest.Bouncer(t, server).URL("postgres") + "&default_query_exec_mode=exec"
}

func TestSchedulersBehindPgBouncerPollAndSaySo(t *testing.T) {
	t.Parallel()
	direct, url := deployBehindPgBouncer(t)
	var advice deployAdvice
	deployWorker(t, connect(t, url), sexton.Config{PollInterval: 100 * time.Millisecond, Logger: slog.New(slog.NewTextHandler(&advice, nil))})
	deployWorker(t, connect(t, url), sexton.Config{PollInterval: 100 * time.Millisecond})
	load := startDeployLoad(t, connect(t, url))
	load.awaitMore(t, 50)
	load.stop()

	requireEachEnteredOnce(t, direct, load.ids)
	await(t, "the log advises a ListenPool", func() bool { return advice.Load() > 0 })
	require.EqualValues(t, 1, advice.Load())
	require.Zero(t, direct.count(t, deployListeners))
}

func TestListenPoolWakesASchedulerBehindPgBouncer(t *testing.T) {
	t.Parallel()
	direct, url := deployBehindPgBouncer(t)
	cfg := sexton.PostgresConfig{ListenPool: direct.Pool}
	s := deployWorker(t, deployConnect(t, url, cfg), sexton.Config{PollInterval: time.Hour, Lease: time.Hour})
	await(t, "the scheduler listens", func() bool { return direct.count(t, deployListeners) == 1 })

	// With no poll due, only a notification can tell of each next task.
	producer := newScheduler(t, connect(t, url).Store, sexton.Config{PollInterval: 50 * time.Millisecond})
	for range 5 {
		require.Equal(t, sexton.Done, ended(t, producer, enqueue(t, producer, deployEntry.With(""))).State)
	}

	require.NoError(t, s.Stop(t.Context()))
	direct.exec(t, `truncate ledger`)
	deployTour(t, deployConnect(t, url, cfg))
}
