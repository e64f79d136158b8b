package pgserver_test

import (
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton/internal/test/pgtest"
)

func TestServersEndWithAKilledParent(t *testing.T) {
	const parentEnv = "SEXTON_TEST_PGSERVER_PARENT"
	if os.Getenv(parentEnv) != "" {
		s := pgtest.Server(t, nil)
		fmt.Println("started", s.URL("postgres"), pgtest.Bouncer(t, s).URL("postgres"))
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	t.Parallel()

	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), parentEnv+"=1")
	_, err := parent.StdinPipe()
	require.NoError(t, err)
	out, err := parent.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, parent.Start())
	kill := func() {
		_ = parent.Process.Kill()
		_ = parent.Wait()
	}
	defer kill()

	var server, bouncer string
	if _, err := fmt.Fscanf(out, "started %s %s\n", &server, &bouncer); err != nil {
		rest, _ := io.ReadAll(out)
		require.NoError(t, parent.Wait(), "%s", rest)
		pgtest.Missing(t, "install Postgres and PgBouncer")
	}
	dir := filepath.Dir(text(t, connect(t, bouncer), "SHOW data_directory"))

	kill()
	assert.EventuallyWithT(t, func(c *assert.CollectT) {
		for _, raw := range []string{server, bouncer} {
			u, err := url.Parse(raw)
			require.NoError(c, err)
			if conn, err := net.Dial("tcp", u.Host); err == nil {
				conn.Close()
				c.Errorf("%s still listens", u.Host)
			}
		}
		assert.NoDirExists(c, dir)
	}, 30*time.Second, 20*time.Millisecond)
}
