package sexton

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/base32"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sexton/sexton/internal/limit"
	"github.com/sexton/sexton/store"
)

// Receipt says what became of one enqueued task.
type Receipt struct {
	_  struct{}
	ID string
	// Duplicate says that the task was already there, in whatever state, and nothing was added.
	Duplicate bool
}

// Enqueue adds a task. A nil error means that it is committed. It needs no Start.
//
// After an error other than [ErrInvalid] or [ErrConflict] the task may have been added
// all the same. To be sure, enqueue it again with the [ID] that the receipt carries.
func (s *Scheduler) Enqueue(ctx context.Context, spec Spec) (Receipt, error) {
	return only(s.enqueue(ctx, nil, []Spec{spec}))
}

// EnqueueMany adds all of the tasks or none, and returns a receipt for each.
// It takes at most 100,000 tasks, with 128 MiB of payloads and metadata.
func (s *Scheduler) EnqueueMany(ctx context.Context, specs []Spec) ([]Receipt, error) {
	return s.enqueue(ctx, nil, specs)
}

// TxEnqueuer enqueues in the host's transaction: its tasks exist if that commits.
// [ErrInvalid] and [ErrConflict] leave the transaction usable.
// On a [MemoryStore] its methods return an error that matches [errors.ErrUnsupported].
type TxEnqueuer struct {
	s  *Scheduler
	tx any
}

// WithTx returns an enqueuer for a pgx transaction on the Store's database.
func (s *Scheduler) WithTx(tx pgx.Tx) *TxEnqueuer {
	if tx == nil {
		return &TxEnqueuer{s, noTx{}}
	}
	return &TxEnqueuer{s, tx}
}

// WithSQLTx returns an enqueuer for a database/sql transaction on the Store's database, such as one of GORM or sqlx.
func (s *Scheduler) WithSQLTx(tx *sql.Tx) *TxEnqueuer {
	if tx == nil {
		return &TxEnqueuer{s, noTx{}}
	}
	return &TxEnqueuer{s, tx}
}

// noTx stands for a nil transaction, which the Store refuses. It would take nil to mean that none was wanted.
type noTx struct{}

// Enqueue is [Scheduler.Enqueue] in the transaction.
func (e *TxEnqueuer) Enqueue(ctx context.Context, spec Spec) (Receipt, error) {
	return only(e.s.enqueue(ctx, e.tx, []Spec{spec}))
}

// EnqueueMany is [Scheduler.EnqueueMany] in the transaction.
func (e *TxEnqueuer) EnqueueMany(ctx context.Context, specs []Spec) ([]Receipt, error) {
	return e.s.enqueue(ctx, e.tx, specs)
}

func only(receipts []Receipt, err error) (Receipt, error) {
	if len(receipts) == 0 {
		return Receipt{}, err
	}
	return receipts[0], err
}

// EnqueueMiddleware wraps each call that enqueues. It may pass other specs to next, but must not change the slice that it got.
type EnqueueMiddleware func(ctx context.Context, specs []Spec, next func(context.Context, []Spec) ([]Receipt, error)) ([]Receipt, error)

// UseEnqueue adds middleware around enqueueing. The first added is the outermost.
func (s *Scheduler) UseEnqueue(middleware ...EnqueueMiddleware) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.enqueueMiddleware = append(s.enqueueMiddleware, middleware...)
}

func (s *Scheduler) enqueue(ctx context.Context, tx any, specs []Spec) ([]Receipt, error) {
	s.mu.Lock()
	middleware := s.enqueueMiddleware
	s.mu.Unlock()
	return s.enqueueThrough(ctx, middleware, tx, specs)
}

func (s *Scheduler) enqueueThrough(ctx context.Context, middleware []EnqueueMiddleware, tx any, specs []Spec) ([]Receipt, error) {
	if len(middleware) == 0 {
		return s.admit(ctx, tx, specs)
	}
	return middleware[0](ctx, specs, func(ctx context.Context, specs []Spec) ([]Receipt, error) {
		return s.enqueueThrough(ctx, middleware[1:], tx, specs)
	})
}

func (s *Scheduler) admit(ctx context.Context, tx any, specs []Spec) ([]Receipt, error) {
	tasks, err := prepare(specs)
	if err != nil || len(tasks) == 0 {
		return nil, invalid(err)
	}
	if err := s.supports(tasks); err != nil {
		return nil, err
	}
	receipts := make([]Receipt, len(tasks))
	for i := range tasks {
		receipts[i].ID = tasks[i].ID
	}

	var admissions []store.Admission
	if tx == nil && len(tasks) == 1 {
		admissions = make([]store.Admission, 1)
		admissions[0], err = s.singles.Enqueue(ctx, &tasks[0])
	} else {
		admissions, err = s.store.Enqueue(ctx, store.EnqueueRequest{Tasks: tasks, Tx: tx})
	}
	if err != nil {
		return receipts, fmt.Errorf("sexton: enqueue: %w", err)
	}
	for i, admission := range admissions {
		if admission == store.Conflict {
			return nil, fmt.Errorf("%w: %q", ErrConflict, tasks[i].ID)
		}
		receipts[i].Duplicate = admission == store.Duplicate
	}

	if s.log.Enabled(ctx, slog.LevelDebug) {
		for i, receipt := range receipts {
			if !receipt.Duplicate {
				s.log.DebugContext(ctx, "sexton: task pending", "task", receipt.ID, "kind", tasks[i].Kind, "reason", ReasonEnqueued, "in_transaction", tx != nil)
			}
		}
	}
	return receipts, nil
}

// prepare checks a batch, and gives each task its ID.
func prepare(specs []Spec) ([]store.NewTask, error) {
	if len(specs) > limit.BatchTasks {
		return nil, fmt.Errorf("the batch has %d tasks, and the limit is %d: split it", len(specs), limit.BatchTasks)
	}
	size := 0
	for i := range specs {
		if err := specs[i].check(); err != nil && len(specs) > 1 {
			return nil, fmt.Errorf("task %d of the batch: %w", i, err)
		} else if err != nil {
			return nil, err
		}
		size += len(specs[i].task.Payload)
		for key, value := range specs[i].task.Meta {
			size += len(key) + len(value)
		}
		if size > limit.BatchBytes {
			return nil, errors.New("the batch has over 128 MiB of payloads and metadata: split it")
		}
	}

	tasks := make([]store.NewTask, len(specs))
	for i := range specs {
		tasks[i] = specs[i].task
		if tasks[i].ID == "" {
			tasks[i].ID, tasks[i].KeepID = newID(), 0
		} else if !specs[i].keepIDSet {
			tasks[i].KeepID = Forever
		}
	}
	return tasks, nil
}

var idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// newID returns the time in milliseconds and 80 random bits. IDs that grow keep an index's writes on few pages.
func newID() string {
	var id [16]byte
	binary.BigEndian.PutUint64(id[:], uint64(time.Now().UnixMilli())<<16)
	rand.Read(id[6:])
	return idEncoding.EncodeToString(id[:])
}

// supports refuses tasks with a field that the Store would ignore.
func (s *service) supports(tasks []store.NewTask) error {
	for i := range tasks {
		if tasks[i].Tenant != "" {
			return s.needs(store.FeatureTenants, "Tenant")
		}
	}
	return nil
}
