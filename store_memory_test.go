package sexton_test

import (
	"context"
	"io"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/store"
	"github.com/sexton/sexton/store/storetest"
)

func TestMemoryStoreConformance(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return sexton.NewMemoryStore() })
}

// featurelessStore stands for a Store that was written before there were features. The methods of the
// embedded interface are all that it has; for the others it has those of [store.Base].
type featurelessStore struct {
	store.Base
	firstMethods
}

type firstMethods interface {
	Open(context.Context, store.OpenRequest) (io.Closer, error)
	Enqueue(context.Context, store.EnqueueRequest) ([]store.Admission, error)
	Heartbeat(context.Context, store.HeartbeatRequest) ([]store.Hold, error)
	Exchange(context.Context, store.ExchangeRequest) (store.ExchangeResult, error)
	Void(context.Context, store.VoidRequest) error
	Complete(context.Context, store.CompleteRequest) error
	Report(context.Context, store.ReportRequest) error
	Leave(context.Context, store.LeaveRequest) error
	Recover(context.Context, store.RecoverRequest) ([]store.Recovered, error)
	Prune(context.Context, store.PruneRequest) (bool, error)
	Change(context.Context, store.ChangeRequest) ([]string, error)
	Pause(context.Context, store.PauseRequest) error
	Get(context.Context, store.GetRequest) (store.GetResult, error)
	History(context.Context, store.HistoryRequest) ([]store.Event, error)
	List(context.Context, store.ListRequest) ([]store.Task, error)
	Stats(context.Context, store.StatsRequest) (store.Stats, error)
	Fleet(context.Context, store.FleetRequest) (store.Fleet, error)
	Acquire(context.Context, store.AcquireRequest) ([]store.Lease, error)
	Release(context.Context, store.ReleaseRequest) error
	Board(context.Context, store.BoardRequest) (store.Board, error)
	Advance(context.Context, store.AdvanceRequest) error
	Alerts(context.Context, store.AlertsRequest) ([]store.Alert, error)
	OpenIncidents(context.Context, store.OpenIncidentsRequest) (int, error)
	StepIncident(context.Context, store.StepIncidentRequest) (store.Incident, error)
	ReviewIncidents(context.Context, store.ReviewIncidentsRequest) (store.Review, error)
	Incidents(context.Context, store.IncidentsRequest) ([]store.Incident, error)
}

func TestAStoreWithNoFeaturesPassesTheSuite(t *testing.T) {
	var skipped sync.Map // by topic
	t.Run("suite", func(t *testing.T) {
		storetest.Run(t, func(t *testing.T) store.Store {
			t.Cleanup(func() {
				if t.Skipped() {
					skipped.Store(strings.Split(t.Name(), "/")[2], true)
				}
			})
			return featurelessStore{firstMethods: sexton.NewMemoryStore()}
		})
	})
	for topic, want := range map[string]bool{"steps": true, "tenants": true, "batches": true, "safeguards": true, "erase": true, "claim": false, "keys": false} {
		_, got := skipped.Load(topic)
		require.Equal(t, want, got, "whether rules of %s were skipped", topic)
	}
}

// BenchmarkMemoryStoreDrain times the claiming and settling of a backlog of b.N tasks.
func BenchmarkMemoryStoreDrain(b *testing.B) {
	for _, keys := range []int{0, 1, 1000} {
		b.Run("keys="+strconv.Itoa(keys), func(b *testing.B) {
			ctx, st := b.Context(), sexton.NewMemoryStore()
			for i := range b.N {
				task := store.NewTask{ID: strconv.Itoa(i), Kind: "k", Queue: "q", Payload: []byte(`{}`), MaxAttempts: 1, MaxCrashes: 5, Retention: time.Hour}
				if keys > 0 {
					task.Key = strconv.Itoa(i % keys)
				}
				_, err := st.Enqueue(ctx, store.EnqueueRequest{Tasks: []store.NewTask{task}})
				require.NoError(b, err)
			}
			_, err := st.Heartbeat(ctx, store.HeartbeatRequest{Worker: store.Worker{ID: "w", Lease: time.Hour}, Join: true})
			require.NoError(b, err)
			req := store.ExchangeRequest{Worker: "w", Handlers: []store.Handler{{Kind: "k", KeyLimit: 1}}, Queues: map[string]int{"q": 100}}

			b.ReportAllocs()
			b.ResetTimer()
			for claimed := 0; claimed < b.N; {
				req.Token++
				res, err := st.Exchange(ctx, req)
				if err != nil || len(res.Tasks) == 0 {
					b.Fatalf("claimed %d of %d tasks: %v", claimed, b.N, err)
				}
				claimed += len(res.Tasks)
				req.Outcomes = req.Outcomes[:0]
				for i := range res.Tasks {
					hold := store.Hold{Seq: res.Tasks[i].Seq, Token: req.Token}
					req.Outcomes = append(req.Outcomes, store.Outcome{Hold: hold, Reason: store.ReasonSucceeded})
				}
			}
		})
	}
}
