// Tenants sends webhooks for a big tenant and two small ones, and then mails each tenant a digest.
// The turns and limits would hold just the same across many processes on Postgres.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/sexton/sexton"
)

var (
	webhook = sexton.NewKind[string]("webhook") // its argument is the URL
	notice  = sexton.NewKind[string]("notice")  // a line of a digest
)

func main() {
	endpoints := httptest.NewServer(fakeEndpoints())
	defer endpoints.Close()

	ctx := context.Background()
	s, err := sexton.NewScheduler(sexton.NewMemoryStore(), sexton.Config{Workers: 5})
	check(err)
	sexton.Register(s, webhook, func(ctx context.Context, t *sexton.Task[string]) error {
		if err := post(ctx, t.Args); err != nil {
			return err
		}
		// The notice inherits the tenant, and one batch never mixes tenants.
		_, err := s.Enqueue(ctx, notice.With(t.Args, sexton.ID("notice-"+t.ID)))
		return err
	},
		sexton.KeyLimit(1),    // one at a time for each endpoint, in order
		sexton.TenantLimit(4), // no tenant has all five workers
	)
	sexton.RegisterBatch(s, notice, 1000, 2*time.Second, func(_ context.Context, b *sexton.Batch[string]) error {
		fmt.Printf("Mail to %s: %d webhooks were delivered.\n", b.Tasks[0].Tenant, len(b.Tasks))
		return nil
	})

	// The big tenant comes first, and still does not hold up the others.
	tenants := []struct {
		name                string
		webhooks, endpoints int
		receipts            []sexton.Receipt
	}{{name: "big", webhooks: 400, endpoints: 20}, {name: "small", webhooks: 5, endpoints: 1}, {name: "tiny", webhooks: 2, endpoints: 1}}
	for i, tenant := range tenants {
		specs := make([]sexton.Spec, tenant.webhooks)
		for n := range specs {
			endpoint := fmt.Sprintf("/%s/%d", tenant.name, n%tenant.endpoints)
			specs[n] = webhook.With(endpoints.URL+endpoint, sexton.Tenant(tenant.name), sexton.Key(endpoint))
		}
		tenants[i].receipts, err = s.EnqueueMany(ctx, specs)
		check(err)
	}
	check(s.Start(ctx))

	big := endTimes(ctx, s, tenants[0].receipts)
	for _, tenant := range tenants[1:] {
		last, ahead := endTimes(ctx, s, tenant.receipts)[tenant.webhooks-1], 0
		for _, at := range big {
			if at.Before(last) {
				ahead++
			}
		}
		fmt.Printf("%s was done after %d of big's %d webhooks.\n", tenant.name, ahead, len(big))
	}
	for _, tenant := range tenants {
		for _, receipt := range tenant.receipts {
			_, err := s.Wait(ctx, "notice-"+receipt.ID)
			check(err)
		}
	}
	check(s.Stop(ctx))
}

func endTimes(ctx context.Context, s *sexton.Scheduler, receipts []sexton.Receipt) (times []time.Time) {
	for _, receipt := range receipts {
		task, err := s.Wait(ctx, receipt.ID)
		check(err)
		times = append(times, task.EndedAt)
	}
	return times
}

func post(ctx context.Context, url string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK {
		return nil
	}

	err = fmt.Errorf("the endpoint answered %s", resp.Status)
	if seconds, bad := strconv.Atoi(resp.Header.Get("Retry-After")); bad == nil {
		fmt.Printf("429: %s waits for %ds, and the other endpoints go on.\n", req.URL.Path, seconds)
		return sexton.RetryAfter(time.Duration(seconds)*time.Second, err)
	}
	return err
}

// fakeEndpoints take 5 ms for a request. One of them refuses its first.
func fakeEndpoints() http.Handler {
	var refused atomic.Bool
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/big/7" && !refused.Swap(true) {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		time.Sleep(5 * time.Millisecond)
	})
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
