package browser

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/ext/dashboard"
	"github.com/sexton/sexton/internal/test/pgtest"
)

var benchTasks = flag.Int("tasks", 1_000_000, "how many tasks BenchmarkPages stores")

// BenchmarkPages times each page and filter on Postgres. The filters that match
// little or nothing are the costly ones, since they cannot stop at a full page.
func BenchmarkPages(b *testing.B) {
	s := load(b, *benchTasks)
	oldest, err := s.List(b.Context(), sexton.Filter{Kind: "rare", Limit: 1})
	require.NoError(b, err)
	handler := dashboard.New(s, dashboard.Config{Authorize: allow})
	for _, route := range []string{
		"?range=15m", "?range=24h", "dead-letters", "kinds", "workers", "watches", "incidents?watch=stuck", "schedules", "actions", "incident?watch=stuck&key=1", "search?q=1",
		"task?id=task-0", "task?id=task-1", "task?id=task-50",
		"tasks", "tasks?cursor=" + oldest.Next,
		"tasks?state=pending", "tasks?state=running", "tasks?state=done", "tasks?state=failed", "tasks?state=canceled",
		"tasks?kind=kind-3", "tasks?kind=rare", "tasks?kind=none", "tasks?queue=mail", "tasks?queue=none", "tasks?key=key-77", "tasks?key=none",
		"tasks?tenant=none", "tasks?state=failed&kind=kind-3&pattern=gateway:+status+500", "retry-all?state=failed", "tasks?error=gateway", "tasks?error=none",
		"tasks?state=done&kind=rare", "tasks?state=done&key=none", "tasks?state=done&error=none", "tasks?state=pending&kind=none",
		"tasks?state=failed&kind=none", "tasks?state=failed&kind=kind-3&error=gateway", "tasks?state=failed&error=none",
	} {
		b.Run(route, func(b *testing.B) {
			var worst time.Duration
			for b.Loop() {
				began, w := time.Now(), httptest.NewRecorder()
				handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/"+route, nil))
				worst = max(worst, time.Since(began))
				if w.Code >= http.StatusBadRequest {
					b.Fatalf("status %d: %s", w.Code, w.Body)
				}
			}
			b.ReportMetric(worst.Seconds()*1000, "worst-ms")
		})
	}
	b.Run("retry-group", func(b *testing.B) {
		var tasks int
		for b.Loop() {
			tasks += retryLargestGroup(b, handler)
		}
		b.ReportMetric(float64(tasks)/b.Elapsed().Seconds(), "tasks/s")
	})
}

// A group is found again by its time and error, so Stats and List must agree on both.
func TestGroupRetryOnPostgres(t *testing.T) {
	require.Equal(t, 2, retryLargestGroup(t, dashboard.New(load(t, 1200), dashboard.Config{Authorize: allow})))
}

// retryLargestGroup checks that as many tasks are retried as the page showed, and returns how many.
func retryLargestGroup(t testing.TB, handler http.Handler) int {
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/dead-letters", nil))
	link := regexp.MustCompile(`retry-group\?count=(\d+)[^"]*`).FindStringSubmatch(w.Body.String())
	require.NotNil(t, link, "no group is left")
	w = httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/"+html.UnescapeString(link[0]), nil))
	require.Equal(t, "dead-letters?did=retry-group&n="+link[1], w.Header().Get("Location"))
	n, err := strconv.Atoi(link[1])
	require.NoError(t, err)
	return n
}

// load runs n tasks, of which 2% fail and 5% stay pending, and leaves a scheduler and a reaper running.
func load(b testing.TB, n int) *sexton.Scheduler {
	require.GreaterOrEqual(b, n, 100, "-tasks")
	ctx, pool := b.Context(), pgtest.Pool(b)
	st, err := sexton.NewPostgresStore(pool, sexton.PostgresConfig{})
	require.NoError(b, err)
	require.NoError(b, st.Migrate(ctx))
	s, err := sexton.NewScheduler(st, sexton.Config{Workers: 1000, Lease: time.Minute, Logger: silent()})
	require.NoError(b, err)
	kinds := []sexton.Kind[int]{sexton.NewKind[int]("rare")}
	for i := range 7 {
		kinds = append(kinds, sexton.NewKind[int](fmt.Sprint("kind-", i), sexton.Queue([]string{"default", "mail"}[i%2])))
	}
	for _, kind := range kinds {
		sexton.Register(s, kind, func(_ context.Context, t *sexton.Task[int]) error {
			if t.Args%50 == 0 {
				return sexton.Permanent(fmt.Errorf("gateway: status %d", 500+t.Args%3))
			}
			return nil
		})
	}
	require.NoError(b, s.AddSchedule(sexton.Schedule{Name: "nightly", Cron: "@daily", Task: kinds[1].With(1)}))
	r, err := sexton.NewReaper(st, sexton.ReaperConfig{Lease: time.Minute, Logger: silent()})
	require.NoError(b, err)
	require.NoError(b, sexton.AddWatch(r, sexton.Watch[int]{
		Name: "stuck", Every: time.Hour, Key: strconv.Itoa,
		Scan: func(_ context.Context, scan sexton.Scan[int]) (rows []int, _ error) {
			for row := scan.After + 1; row <= n/500 && len(rows) < scan.Limit; row++ {
				rows = append(rows, row)
			}
			return rows, nil
		},
		Compensate: func(context.Context, *sexton.Task[int]) error { return nil },
	}))
	require.NoError(b, errors.Join(s.Start(ctx), r.Start(ctx)))
	b.Cleanup(func() { require.NoError(b, errors.Join(s.Stop(context.Background()), r.Stop(context.Background()))) })

	var specs []sexton.Spec
	for i := range n {
		kind := kinds[1+i%7]
		if i < 10 {
			kind = kinds[0]
		}
		spec := kind.With(i, sexton.ID(fmt.Sprint("task-", i)), sexton.Key(fmt.Sprint("key-", i%10_000)))
		if i%20 == 1 {
			spec = spec.With(sexton.After(24 * time.Hour))
		}
		if specs = append(specs, spec); len(specs) == 5000 || i == n-1 {
			_, err := s.EnqueueMany(ctx, specs)
			require.NoError(b, err)
			specs = nil
		}
	}
	require.Eventually(b, func() bool {
		stats, err := s.Stats(ctx, sexton.StatsRequest{})
		var left int64
		for _, c := range stats.Counts {
			left += c.Due + c.Running
		}
		return err == nil && left == 0
	}, patience+time.Duration(n)*time.Millisecond, 250*time.Millisecond)
	// Autovacuum would have got to a database that grew at a natural pace.
	_, err = pool.Exec(ctx, "vacuum analyze")
	require.NoError(b, err)
	return s
}
