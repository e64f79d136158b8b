package monitoring

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton/internal/test/pgtest"
)

// patience bounds each wait. Only a test that fails uses it up.
const patience = 90 * time.Second

func TestMain(m *testing.M) { pgtest.Main(m) }

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(50 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

// need returns the path of a program that comes in the named Debian package.
func need(t *testing.T, program, pkg string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		pgtest.Missing(t, "%s is not installed: apt-get install %s", program, pkg)
	}
	return path
}

// dependOn lists a directory that only a child process reads, so that a change in it voids go test's cached result.
func dependOn(t *testing.T, dir string) string {
	t.Helper()
	_, err := os.ReadDir(dir)
	require.NoError(t, err)
	return dir
}

// build compiles an example, and returns the program's path.
func build(t *testing.T, example string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), example)
	output, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", program, dependOn(t, "../../../examples/"+example)).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return program
}

// process is a running program. It is killed when the test ends.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

// start runs a program. It never sees the DATABASE_URL of whoever runs the tests.
func start(t *testing.T, env []string, program string, args ...string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	p := &process{cmd: exec.CommandContext(ctx, program, args...), exited: make(chan struct{})}
	p.cmd.Env = append(append(os.Environ(), "DATABASE_URL="), env...)
	p.cmd.Stdout, p.cmd.Stderr = p, p
	t.Cleanup(cancel)
	require.NoError(t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // finish looks at how it ended
	}()
	t.Cleanup(func() {
		p.kill()
		if t.Failed() {
			t.Logf("%s printed:\n%s", p.cmd, p.printed())
		}
	})
	return p
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(b)
}

func (p *process) printed() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// kill sends SIGKILL, and waits for the process to end.
func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// finish waits for the process to succeed, and returns its output.
func (p *process) finish(t *testing.T) string {
	t.Helper()
	<-p.exited
	require.True(t, p.cmd.ProcessState.Success(), "%s: %s", p.cmd, p.cmd.ProcessState)
	return p.printed()
}

// address waits for the process to print the loopback address on which it listens, after the given pattern.
func (p *process) address(t *testing.T, after string) string {
	t.Helper()
	pattern := regexp.MustCompile(after + `(127\.0\.0\.1:[1-9]\d*)\D`)
	await(t, fmt.Sprintf("%s listens", p.cmd), func() bool {
		select {
		case <-p.exited:
			t.Fatalf("%s has ended", p.cmd)
		default:
		}
		return pattern.MatchString(p.printed())
	})
	return pattern.FindStringSubmatch(p.printed())[1]
}
