//go:build unix

package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/internal/test/pgtest"
	"github.com/sexton/sexton/store"
)

// laborer does what each chore says. Its argument is its lease.
var laborer = role("laborer", func(ctx context.Context, db database, args []string) error {
	woken, stop := signal.NotifyContext(ctx, syscall.SIGCONT)
	defer stop()
	config := db.Pool.Config()
	config.ConnConfig.Tracer = freezeAtCommit{woken.Done()}
	pool, _ := pgxpool.NewWithConfig(ctx, config)
	st, _ := sexton.NewPostgresStore(pool, sexton.PostgresConfig{})
	lease, _ := time.ParseDuration(args[0])
	s, err := sexton.NewScheduler(st, sexton.Config{Workers: 2000, Lease: lease, Logger: quiet})
	if err != nil {
		return err
	}
	sexton.Register(s, chore, func(ctx context.Context, t *choreTask) error {
		fmt.Println("running", t.ID)
		switch t.Args {
		case "exit":
			os.Exit(7)
		case "wait unless suspect":
			if t.Suspect() {
				return nil
			}
			fallthrough
		case "wait":
			<-ctx.Done()
			fmt.Println("canceled:", context.Cause(ctx))
			return ctx.Err()
		case "write when woken":
			<-woken.Done()
			fallthrough
		case "write":
			err := writeLedger(context.WithoutCancel(ctx), t)
			fmt.Println("wrote:", err)
			return err
		case "fail when woken":
			<-woken.Done()
			return errors.New("stale")
		case "succeed when woken":
			<-woken.Done()
		}
		return nil
	})
	if err := s.Start(ctx); err != nil {
		return err
	}
	fmt.Println("started")
	select {}
})

// freezeAtCommit stops the process between the fence of a Complete and its commit.
type freezeAtCommit struct{ woken <-chan struct{} }

func (f freezeAtCommit) TraceQueryStart(ctx context.Context, conn *pgx.Conn, query pgx.TraceQueryStartData) context.Context {
	if query.SQL == "commit" && conn.PgConn().CustomData()["fenced"] == true {
		fmt.Println("about to commit")
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		<-f.woken
	}
	conn.PgConn().CustomData()["fenced"] = strings.Contains(query.SQL, ".complete_attempt")
	return ctx
}

func (freezeAtCommit) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func (p *process) awaitRunning(t *testing.T, n int) {
	t.Helper()
	await(t, "the chores are running", func() bool { return len(p.printed("running")) == n })
}

func TestTenProcessesRaceForATaskAndOneWins(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	s := newScheduler(t, db.Store, sexton.Config{})
	var racers []*process
	for range 10 {
		racers = append(racers, spawn(t, laborer, db.URL, "2m"))
	}
	for _, p := range racers {
		p.awaitLine(t, "started")
	}
	const races = 10
	for range races {
		require.Equal(t, 1, ended(t, s, enqueue(t, s, chore.With(""))).Attempt)
	}
	runs := 0
	for _, p := range racers {
		p.kill()
		runs += len(p.printed("running"))
	}
	require.Equal(t, races, runs)
}

func TestFrozenWorkerWakesAfterATakeoverAndChangesNothing(t *testing.T) {
	t.Parallel()
	db := newLedgerDatabase(t)
	s := newScheduler(t, db.Store, sexton.Config{})
	var ids []string
	for _, what := range []string{"write when woken", "fail when woken", "succeed when woken", "wait"} {
		ids = append(ids, enqueue(t, s, chore.With(what)))
	}
	a := spawn(t, laborer, db.URL, "12s")
	a.awaitRunning(t, 4)
	require.NoError(t, a.Signal(syscall.SIGSTOP))
	db.reapEveryone(t)

	finish := make(chan struct{})
	choreWorker(t, db.Store, sexton.Config{Workers: 4}, func(ctx context.Context, t *choreTask) error {
		<-finish
		return writeLedger(ctx, t)
	})
	await(t, "the other worker has taken over", func() bool { return choreCount(t, s).Running == 4 })
	require.NoError(t, a.Signal(syscall.SIGCONT))
	a.awaitLine(t, "wrote: "+sexton.ErrLeaseLost.Error())
	a.awaitLine(t, "canceled: "+sexton.ErrLeaseLost.Error())
	// The other worker is full, so only the woken one can run this.
	require.Equal(t, sexton.Done, ended(t, s, enqueue(t, s, chore.With(""))).State)
	require.EqualValues(t, 4, choreCount(t, s).Running)

	close(finish)
	for _, id := range ids {
		ended(t, s, id)
		require.Equal(t, []sexton.Reason{"enqueued", "claimed", "worker_lost", "claimed", "succeeded"}, reasons(t, s, id))
	}
	require.Equal(t, 4, db.count(t, `select count(*) from ledger`))
	require.Equal(t, 4, db.count(t, `select count(*) from ledger where attempt = 2`))
}

func TestWorkerFrozenJustBeforeItsCommitHoldsUpNoRecovery(t *testing.T) {
	t.Parallel()
	db := newLedgerDatabase(t)
	s := newScheduler(t, db.Store, sexton.Config{})
	enqueueChores(t, s, 5, "wait")
	a := spawn(t, laborer, db.URL, "2m")
	a.awaitRunning(t, 5)
	enqueue(t, s, chore.With("write"))
	a.awaitLine(t, "about to commit")

	db.reapEveryone(t)
	choreWorker(t, db.Store, sexton.Config{}, writeLedger)
	awaitChoresDone(t, s, 6)
	require.NoError(t, a.Signal(syscall.SIGCONT))
	require.NotContains(t, a.awaitLine(t, "wrote:"), "<nil>")
	require.Equal(t, 6, db.count(t, `select count(*) from ledger`))
}

func TestTaskThatKillsItsProcessFailsAndItsNeighborsFinish(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	s := newScheduler(t, db.Store, sexton.Config{})
	enqueueChores(t, s, 25, "wait unless suspect")
	poison := enqueue(t, s, chore.With("exit"))
	enqueueChores(t, s, 25, "wait unless suspect")

	for deaths := 0; choreCount(t, s).Pending > 0; deaths++ {
		require.LessOrEqual(t, deaths, 6)
		p := spawn(t, laborer, db.URL, "2m")
		await(t, "the process dies or runs out of work", func() bool {
			select {
			case <-p.Exited:
				return true
			default:
				count := choreCount(t, s)
				return count.Pending+count.Running == 0
			}
		})
		p.kill()
		db.reapEveryone(t)
	}
	task := ended(t, s, poison)
	require.Equal(t, []any{sexton.Failed, store.WorkerLostError, 5}, []any{task.State, task.LastError, task.Crashes})
	require.Equal(t, 50, db.count(t, `select count(*) from sexton.tasks where state = 'done' and failures = 0`))
}

func TestAfterOneKillAllOfItsTasksRunAgainAtOnce(t *testing.T) {
	t.Parallel()
	const n = 2000
	db := newDatabase(t)
	s := newScheduler(t, db.Store, sexton.Config{})
	enqueueChores(t, s, n, "wait")
	first := spawn(t, laborer, db.URL, "2m")
	first.awaitRunning(t, n)
	first.kill()
	db.reapEveryone(t)
	spawn(t, laborer, db.URL, "2m").awaitRunning(t, n)
}

func TestCancelReachesAHandlerInAnotherProcess(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	s := newScheduler(t, db.Store, sexton.Config{})
	id := enqueue(t, s, chore.With("wait"))
	p := spawn(t, laborer, db.URL, "24h") // no heartbeat falls due, so it takes a notification
	p.awaitRunning(t, 1)
	_, err := s.Cancel(t.Context(), id)
	require.NoError(t, err)
	p.awaitLine(t, "canceled:")
	ended(t, s, enqueue(t, s, chore.With("")))
	require.Equal(t, []sexton.Reason{"enqueued", "claimed", "canceled"}, reasons(t, s, id))
}

func TestRecoverySurvivesARestartOfPostgresAndTheDeathOfItsProcess(t *testing.T) {
	t.Parallel()
	server := pgtest.Server(t, map[string]string{"fsync": "off"})
	db := connect(t, server.URL("postgres"))
	require.NoError(t, db.Store.Migrate(t.Context()))
	s := newScheduler(t, db.Store, sexton.Config{})
	enqueueChores(t, s, 100, "")
	dead := newPuppet(t, db.Store, "dead")
	dead.trade(t, nil, 100)
	dead.renew(t, time.Millisecond)
	db.exec(t, `
		create table stall as select;
		create function stall() returns trigger language plpgsql as $$
		begin while exists (select from stall) loop perform pg_sleep(0.05); end loop; return null; end $$;
		create trigger stall after insert on sexton.event for each statement execute function stall()`)
	midway := func() bool {
		return db.count(t, `select count(*) from pg_stat_activity where wait_event = 'PgSleep'`) > 0
	}

	p := spawn(t, laborer, db.URL, "2s")
	await(t, "recovery is under way", midway)
	server.Crash()
	require.NoError(t, server.Restart(t.Context()))
	db.Pool.Reset()
	await(t, "recovery is under way again", midway)
	p.kill()
	db.exec(t, `delete from stall`)

	choreWorker(t, db.Store, sexton.Config{}, idleChore)
	awaitChoresDone(t, s, 100)
	require.Equal(t, 100, db.count(t, `select count(*) from sexton.history where reason = 'worker_lost' and worker = 'dead'`))
}
