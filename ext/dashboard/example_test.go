package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/ext/dashboard"
)

func Example() {
	s, err := sexton.NewScheduler(sexton.NewMemoryStore(), sexton.Config{})
	if err != nil {
		log.Fatal(err)
	}

	if _, err := s.Enqueue(context.Background(), sexton.NewKind[string]("welcome", sexton.Queue("mail")).With("a@example.com")); err != nil {
		log.Fatal(err)
	}

	mux := http.NewServeMux()
	mux.Handle("/admin/tasks/", dashboard.New(s, dashboard.Config{
		Prefix: "/admin/tasks",
		// Here a proxy in front logs people in, and sets this header on every request.
		Authorize: func(r *http.Request) (string, error) {
			if user := r.Header.Get("X-Forwarded-User"); user != "" {
				return user, nil
			}
			return "", errors.New("not logged in")
		},
		Redact: func(kind string, payload []byte) []byte {
			if kind == "charge-card" {
				return nil
			}
			return payload
		},
	}))

	for _, user := range []string{"", "on-call"} {
		r := httptest.NewRequest(http.MethodPost, "/admin/tasks/pause?queue=mail", nil)
		r.Header.Set("X-Forwarded-User", user)
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, r)
		fmt.Printf("%q: %d\n", user, w.Code)
	}
	// Output:
	// "": 403
	// "on-call": 303
}
