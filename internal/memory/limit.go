package memory

import (
	"time"

	"github.com/sexton/sexton/store"
)

// slot is what a running task, or a running batch, takes up under each limit.
type slot struct {
	tasks  int // those of the batch that still run
	batch  bool
	global bool // it was claimed under a GlobalLimit
	tenant bool // it has a tenant, and was claimed under a TenantLimit
}

// tenantState is one tenant's use of a kind. Prune removes it once it says nothing.
type tenantState struct {
	slots  int
	bucket tokenBucket
}

func (k *kindState) tenant(name string) *tenantState {
	if k.tenants[name] == nil {
		k.tenants[name] = &tenantState{}
	}
	return k.tenants[name]
}

// countSlot adds n to the slots in use under each limit that applies to a task.
func (t *task) countSlot(n int) {
	kind := t.class.kind
	if t.slot.global {
		kind.slots += n
	}
	if t.key != "" {
		kind.keys[t.key].slots += n
	}
	if t.slot.tenant {
		kind.tenant(t.tenant).slots += n
	}
}

// tenantRunning counts the tasks, or batches, of the task's kind and tenant that run under a TenantLimit.
func (t *task) tenantRunning() int {
	if tenant := t.class.kind.tenants[t.tenant]; tenant != nil {
		return tenant.slots
	}
	return 0
}

// setAside reports whether a claim has found the task pending and held by its key, or by its tenant's limit or rate.
func (t *task) setAside(now instant) bool {
	if t.state != store.Pending || t.due > now {
		return false
	}
	return t.parked || t.class.kind.tenantOpens(t.tenant, &t.class.kind.terms, now) > now
}

// tenantOpens returns the time from which a tenant's limit and rate allow a claim. It is never while the tenant is at its limit.
func (k *kindState) tenantOpens(name string, h *store.Handler, now instant) instant {
	switch tenant := k.tenants[name]; {
	case tenant == nil:
		return now
	case h.TenantLimit > 0 && tenant.slots >= h.TenantLimit:
		return never
	default:
		return tenant.bucket.nextToken(rate{h.TenantInterval, h.TenantBurst}, now)
	}
}

func (s *Store) pruneTenants(limit int) (more bool) {
	for _, k := range s.kinds {
		idle := func(t *tenantState) bool { return t.slots == 0 && t.bucket.refilled(t.bucket.last, s.now).missing == 0 }
		more = pruneMap(k.tenants, limit, idle) || more
	}
	return more
}

// rate is the terms of a tokenBucket. With no interval there is no limit.
type rate struct {
	interval time.Duration
	burst    int
}

// tokenBucket counts the tokens that are missing, so the zero value is full at any burst.
// Each claim reads it under its own rate, so a rate that a deploy changes takes effect at once.
type tokenBucket struct {
	missing int64
	since   time.Time // when the next token began to grow
	last    rate      // under which a token was last taken
}

// refilled returns the bucket as it stands now. It never lacks more than it can hold.
func (b tokenBucket) refilled(r rate, now instant) tokenBucket {
	missing := min(b.missing, int64(max(r.burst, 1)))
	if r.interval > 0 {
		if grown := max(0, int64(now.time().Sub(b.since)/r.interval)); grown < missing {
			return tokenBucket{missing - grown, b.since.Add(time.Duration(grown) * r.interval), r}
		}
	}
	return tokenBucket{0, now.time(), r}
}

// nextToken returns the time from which the bucket has a token.
func (b tokenBucket) nextToken(r rate, now instant) instant {
	if r.interval <= 0 {
		return now
	}
	if b = b.refilled(r, now); b.missing < int64(max(r.burst, 1)) {
		return now
	}
	return instant(b.since.Add(r.interval).Add(time.Microsecond - 1).UnixMicro())
}

func (b *tokenBucket) take(r rate, now instant) {
	if r.interval > 0 {
		*b = b.refilled(r, now)
		b.missing++
	}
}
