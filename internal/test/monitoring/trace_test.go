package monitoring

import (
	"context"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/ext/otel"
	"github.com/sexton/sexton/internal/test/pgtest"
)

func TestTraceCrossesTransactions(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	pool := pgtest.Pool(t)
	st, err := sexton.NewPostgresStore(pool, sexton.PostgresConfig{})
	require.NoError(t, err)
	require.NoError(t, st.Migrate(ctx))
	s, err := sexton.NewScheduler(st, sexton.Config{})
	require.NoError(t, err)
	cfg := otel.Config{TracerProvider: sdktrace.NewTracerProvider()}
	s.UseEnqueue(otel.EnqueueMiddleware(cfg))
	s.Use(otel.Middleware(cfg))

	// Each task's result is its trace, and its argument names a task to follow it.
	step := sexton.NewKind[string]("step")
	sexton.Register(s, step, func(ctx context.Context, task *sexton.Task[string]) error {
		if err := task.SetResult(trace.SpanContextFromContext(ctx).TraceID().String()); err != nil || task.Args == "" {
			return err
		}
		return task.Complete(ctx, func(tx pgx.Tx) error {
			_, err := s.WithTx(tx).Enqueue(ctx, step.With("", sexton.ID(task.Args)))
			return err
		})
	})
	require.NoError(t, s.Start(ctx))
	defer func() { assert.NoError(t, s.Stop(ctx)) }()

	ctx, request := cfg.TracerProvider.Tracer("test").Start(ctx, "request")
	require.NoError(t, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := s.WithTx(tx).Enqueue(ctx, step.With("", sexton.ID("full"), sexton.Meta("m", strings.Repeat("m", 64<<10-1)))); err != nil {
			return err
		}
		_, err := s.WithTx(tx).EnqueueMany(ctx, []sexton.Spec{step.With("", sexton.ID("first")), step.With("third", sexton.ID("second"))})
		return err
	}))
	for _, id := range []string{"full", "first", "second", "third"} {
		task, err := s.Wait(ctx, id)
		require.NoError(t, err)
		assert.Equal(t, sexton.Done, task.State)
		assert.Equal(t, id != "full", strings.Contains(string(task.Result), request.SpanContext().TraceID().String()), id)
	}
}
