package integration

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/internal/test/pgtest"
)

// BenchmarkSizes shows how the cost of an enqueue grows with its input, and what a refusal costs.
func BenchmarkSizes(b *testing.B) {
	st, err := sexton.NewPostgresStore(pgtest.Pool(b), sexton.PostgresConfig{})
	require.NoError(b, err)
	require.NoError(b, st.Migrate(b.Context()))
	s, err := sexton.NewScheduler(st, sexton.Config{})
	require.NoError(b, err)
	kind := sexton.NewKind[string]("sized")
	run := func(name string, refused bool, enqueue func(context.Context) error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := enqueue(b.Context()); refused {
					require.ErrorIs(b, err, sexton.ErrInvalid)
				} else {
					require.NoError(b, err)
				}
			}
		})
	}
	one := func(spec func() sexton.Spec) func(context.Context) error {
		return func(ctx context.Context) error {
			_, err := s.Enqueue(ctx, spec())
			return err
		}
	}

	for _, size := range []int{80_000, 800_000, 8_000_000, 80_000_000} {
		text := strings.Repeat("payload ", size/8)
		run(fmt.Sprint("payload=", size), size > 8<<20, one(func() sexton.Spec { return kind.With(text) }))
	}
	for _, size := range []int{1000, 10_000, 100_000, 1_000_000} {
		specs := make([]sexton.Spec, size)
		for i := range specs {
			specs[i] = kind.With("")
		}
		run(fmt.Sprint("batch=", size), size > 100_000, func(ctx context.Context) error {
			_, err := s.EnqueueMany(ctx, specs)
			return err
		})
	}
	huge := strings.Repeat("x", 100<<20)
	for name, option := range map[string]sexton.Option{"id": sexton.ID(huge), "key": sexton.Key(huge), "queue": sexton.Queue(huge), "meta": sexton.Meta("k", huge)} {
		run(name+"=100MiB", true, one(func() sexton.Spec { return kind.With("", option) }))
	}
}
