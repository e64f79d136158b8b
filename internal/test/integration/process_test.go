package integration

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
)

const roleEnv = "SEXTON_TEST_ROLE"

// roles holds the programs that tests run as real processes, by starting the test binary again.
var roles = map[string]func(ctx context.Context, db database, args []string) error{}

// role registers a program, for a package-level variable. The process lives until the program returns.
func role(name string, main func(ctx context.Context, db database, args []string) error) string {
	roles[name] = main
	return name
}

func playRole(name string) {
	go func() { // the test has died if its end of the pipe closes
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(3)
	}()
	ctx, db := context.Background(), database{URL: os.Args[1]}
	var err error
	if db.Pool, err = pgxpool.New(ctx, db.URL); err == nil {
		db.Store, err = sexton.NewPostgresStore(db.Pool, sexton.PostgresConfig{})
	}
	if err == nil {
		err = roles[name](ctx, db, os.Args[2:])
	}
	if err != nil {
		fmt.Println("the role failed:", err)
		os.Exit(2)
	}
	os.Exit(0)
}

// process is a running role. It is killed when the test ends.
type process struct {
	*os.Process
	Exited chan struct{}

	mu    sync.Mutex
	lines []string
}

func spawn(t *testing.T, role, url string, args ...string) *process {
	t.Helper()
	cmd := exec.Command(os.Args[0], append([]string{url}, args...)...)
	cmd.Env = append(os.Environ(), roleEnv+"="+role)
	_, err := cmd.StdinPipe()
	require.NoError(t, err)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, cmd.Start())

	p := &process{Process: cmd.Process, Exited: make(chan struct{})}
	go func() {
		defer close(p.Exited)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			p.mu.Lock()
			p.lines = append(p.lines, lines.Text())
			p.mu.Unlock()
		}
		_ = cmd.Wait()
	}()
	t.Cleanup(func() {
		p.kill()
		output := strings.Join(p.printed(""), "\n")
		if t.Failed() {
			t.Logf("process %d printed:\n%s", p.Pid, output[max(0, len(output)-8000):])
		}
		require.NotContains(t, output, "WARNING: DATA RACE")
	})
	return p
}

// kill sends SIGKILL, and waits for the process to end.
func (p *process) kill() {
	_ = p.Kill()
	<-p.Exited
}

// printed returns the lines so far that contain the text.
func (p *process) printed(text string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.lines), func(line string) bool { return !strings.Contains(line, text) })
}

func (p *process) awaitLine(t *testing.T, text string) string {
	t.Helper()
	await(t, fmt.Sprintf("process %d prints %q", p.Pid, text), func() bool { return len(p.printed(text)) > 0 })
	return p.printed(text)[0]
}
