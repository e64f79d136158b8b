package sexton

import (
	"time"

	"github.com/sexton/sexton/internal/limit"
	"github.com/sexton/sexton/internal/worker"
)

// TenantLimit is the most tasks of the kind with the same [Tenant] that run at once in all processes together.
// Tasks without a tenant are free of it.
func TenantLimit(n int) HandlerOption {
	return HandlerOption{func(h *worker.Handler) error {
		h.Terms.TenantLimit = n
		return limit.Range("TenantLimit", n, 1, limit.Workers)
	}}
}

// TenantRate is a [RateLimit] for each [Tenant]: all processes together start n of its attempts of the kind
// in each period, evenly spaced, or up to burst at once after a quiet time. Tasks without a tenant are free of it.
func TenantRate(n int, period time.Duration, burst int) HandlerOption {
	return HandlerOption{func(h *worker.Handler) (err error) {
		h.Terms.TenantInterval, err = tokenInterval("TenantRate", n, period, burst)
		h.Terms.TenantBurst = burst
		return err
	}}
}

// tokenInterval checks a rate, and returns the time in which its bucket gains one token.
func tokenInterval(option string, n int, period time.Duration, burst int) (time.Duration, error) {
	if err := limit.Range(option+"'s n", n, 1, limit.Workers); err != nil {
		return 0, err
	}
	if err := limit.Range(option+"'s period", period, time.Millisecond, limit.Duration); err != nil {
		return 0, err
	}
	// The Store counts in microseconds, and rounding up keeps within the rate.
	interval := (period/time.Duration(n) + time.Microsecond - 1).Truncate(time.Microsecond)
	return interval, limit.Range(option+"'s burst", burst, 1, int(min(limit.Workers, limit.Duration/interval)))
}
