package dashboard_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/ext/dashboard"
)

func TestCluster(t *testing.T) {
	withSite(t, func(x *site) {
		stores := map[string]*sexton.Scheduler{}
		for _, name := range []string{"east", "west #2"} {
			x.store = sexton.NewMemoryStore()
			x.s = x.scheduler()
			stores[name] = x.s
			kind := x.failing("k")
			x.enqueue(kind.With("boom", sexton.ID("in both")), kind.With("boom", sexton.ID("in "+name)))
		}
		x.handler = dashboard.NewCluster(stores, dashboard.Config{Prefix: "/jobs", Authorize: allow})
		x.shows(x.get("jobs/"), "2 things to look at", "east: ", "west #2: ", "east 1 0 0 0 2 none")
		assert.Equal(x, "stores/west%20%232/task?id=in+west+%232", x.send(http.MethodGet, "jobs/search?q=in+west+%232+", "").Header().Get("Location"))
		assert.Len(x, x.get("jobs/search?q=in+both").links("task?id="), 2)
		assert.Equal(x, "./east/", x.send(http.MethodGet, "jobs/stores/east", "").Header().Get("Location"))
		for _, route := range []string{"search?q=nowhere", "stores/north/", "tasks", "stores/east/stores/east/"} {
			assert.Equal(x, 404, x.send(http.MethodGet, "jobs/"+route, "").Code, route)
		}

		seen := map[string]bool{}
		for todo := []*url.URL{{Path: "/jobs/"}}; len(todo) > 0; todo = todo[1:] {
			if page := todo[0].RequestURI(); !seen[page] {
				require.True(x, strings.HasPrefix(page, "/jobs/"), page)
				seen[page] = true
				for _, link := range x.get(page).links("") {
					to, err := todo[0].Parse(link)
					require.NoError(x, err)
					todo = append(todo, to)
				}
			}
		}
		assert.True(x, seen["/jobs/stores/west%20%232/dead-letters"])

		assert.Equal(x, 303, x.send(http.MethodPost, "jobs/stores/east/delete?id=in+both", "").Code)
		assert.Equal(x, sexton.Failed, x.task("in both").State)

		// One store refuses, and one hangs.
		for name, err := range map[string]error{"down": assert.AnError, "hung": nil} {
			x.store = brokenStore{sexton.NewMemoryStore(), err}
			stores[name] = x.scheduler()
		}
		x.handler = dashboard.NewCluster(stores, dashboard.Config{})
		began := time.Now()
		x.shows(x.get(""), "4 things to look at", "down: The store did not answer", "hung no answer", "east 1 0 0 0 1 none")
		assert.Equal(x, 10*time.Second, time.Since(began))
		delete(stores, "hung")
		x.handler = dashboard.NewCluster(stores, dashboard.Config{})
		x.shows(x.get("search?q=in+east"), "east: The task in east", "Not searched down:")
		x.shows(x.get("search?q=nowhere"), "so far", "Not searched down:")
	})
}
