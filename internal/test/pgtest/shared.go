package pgtest

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/sexton/sexton/internal/test/pgserver"
)

const urlEnv = "SEXTON_TEST_DATABASE_URL"

// sharedServer starts on first use, so that a run of tests that need no database costs nothing.
type sharedServer struct {
	once  sync.Once
	admin *url.URL
	stop  func()
	err   error
}

func (s *sharedServer) open() error {
	s.once.Do(func() {
		var admin string
		if admin, s.stop, s.err = startShared(); s.err != nil {
			return
		}
		s.admin, s.err = url.Parse(admin)
		if s.err != nil || (s.admin.Scheme != "postgres" && s.admin.Scheme != "postgresql") {
			// The parser's own error would print the password.
			s.err = errors.New(urlEnv + " must have the form postgres://user:password@host:port/database")
		}
	})
	return s.err
}

func (s *sharedServer) close() {
	if s.stop != nil {
		s.stop()
	}
}

func (s *sharedServer) databaseURL(name string) string {
	u := *s.admin
	u.Path = "/" + name
	if query := u.Query(); query.Has("dbname") { // it would win over the path
		query.Del("dbname")
		u.RawQuery = query.Encode()
	}
	return u.String()
}

// exec does not use a test's context, which has ended by the time of its cleanup.
func (s *sharedServer) exec(sql string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, s.admin.String())
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	if _, err := conn.Exec(ctx, sql); err != nil {
		return fmt.Errorf("%s: %w", sql, err)
	}
	return nil
}

func startShared() (admin string, stop func(), err error) {
	if admin := os.Getenv(urlEnv); admin != "" {
		return admin, nil, nil
	}
	settings := map[string]string{"fsync": "off", "max_connections": "400", "max_prepared_transactions": "10"}

	// Whoever names the binaries wants that version, and not the container's.
	if os.Getenv(pgserver.BinEnv) == "" && dockerAnswers() {
		if admin, stop, err = startContainer(settings); err == nil {
			return admin, stop, nil
		}
		fmt.Fprintf(os.Stderr, "pgtest: trying local binaries, since the container did not start: %v\n", err)
	}

	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	server, err := pgserver.Start(ctx, pgserver.Config{Settings: settings})
	if err != nil {
		return "", nil, err
	}
	return server.URL("postgres"), server.Stop, nil
}
