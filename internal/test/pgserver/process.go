package pgserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// process is a child that cannot outlive this process.
type process struct {
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
	err     error // set before exited is closed
}

// run runs a program to its end.
func (d *workDir) run(ctx context.Context, program string, args ...string) error {
	p, err := d.spawn(syscall.SIGKILL, program, args)
	if err != nil {
		return err
	}
	select {
	case <-p.exited:
		return p.explain(p.err)
	case <-ctx.Done():
		p.end(syscall.SIGKILL)
		return p.explain(ctx.Err())
	}
}

// serve starts a server and waits until it is ready. quit is the signal that ends it at once.
func (d *workDir) serve(ctx context.Context, quit syscall.Signal, ready func(*process) bool, program string, args ...string) (*process, error) {
	p, err := d.spawn(quit, program, args)
	if err != nil {
		return nil, err
	}
	err = poll(ctx, func() (bool, error) {
		select {
		case <-p.exited:
			return false, errors.Join(errors.New("ended before it was ready"), p.err)
		default:
			return ready(p), nil
		}
	})
	if err != nil {
		p.end(quit)
		return nil, p.explain(err)
	}
	return p, nil
}

// spawn starts a program that gets the signal quit if this process dies first.
func (d *workDir) spawn(quit syscall.Signal, program string, args []string) (*process, error) {
	log, err := os.Create(d.join(filepath.Base(program) + ".log"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()

	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = d.path, log, log
	// The caller's PG variables are meant for some other server, and onFreePort reads English.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PG") })
	cmd.Env = append(cmd.Env, "LC_ALL=C", "HOME="+d.path)

	p := &process{cmd: cmd, logPath: log.Name(), exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		defer close(p.exited)
		// Linux sends the parent-death signal when the starting thread ends, not the process.
		// Holding the thread keeps it from any goroutine that would take it along when it returns.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		untie, err := startTied(cmd, d.owner, quit)
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			untie()
		}
	}()
	if err := <-started; err != nil {
		<-p.exited
		if d.owner != nil && errors.Is(err, os.ErrPermission) {
			err = fmt.Errorf("%w (user %d must be able to reach it and %s)", err, d.owner.uid, d.path)
		}
		return nil, err
	}
	return p, nil
}

// end sends sig and waits for the process to exit. It can be repeated.
func (p *process) end(sig syscall.Signal) {
	_ = p.cmd.Process.Signal(sig) // fails only if it has exited
	<-p.exited
}

func (p *process) output() string {
	text, _ := os.ReadFile(p.logPath)
	return string(text)
}

// explain adds the program's last words to err, since its log is about to be removed.
func (p *process) explain(err error) error {
	if err == nil {
		return nil
	}
	const keep = 2000
	out := strings.TrimSpace(p.output())
	return fmt.Errorf("%s: %w\n%s", p.cmd.Path, err, out[max(0, len(out)-keep):])
}

// poll calls check until it returns true or an error, or ctx ends.
func poll(ctx context.Context, check func() (bool, error)) error {
	tick := time.NewTicker(10 * time.Millisecond)
	defer tick.Stop()
	for {
		if ok, err := check(); ok || err != nil {
			return err
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
