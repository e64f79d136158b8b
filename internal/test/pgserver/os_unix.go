//go:build unix

package pgserver

import (
	"io"
	"os/exec"
	"sync"
	"syscall"
)

// childAttr gives a child its own process group, so that Ctrl-C reaches
// only this process, which can then stop things in the right order.
func childAttr(as *account) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setpgid: true}
	if as != nil {
		attr.Credential = &syscall.Credential{Uid: uint32(as.uid), Gid: uint32(as.gid)}
	}
	return attr
}

// afterDeath has a shell run script, with arg as $1, if this process ends before dismiss is called.
// The shell waits on a pipe, which the kernel closes however this process ends.
func afterDeath(script, arg string) (dismiss func(), err error) {
	cmd := exec.Command("/bin/sh", "-c", "read -r line && exit; "+script, "sh", arg)
	cmd.SysProcAttr = childAttr(nil)
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() {
		_, _ = io.WriteString(pipe, "\n") // fails only if the shell is gone
		_ = cmd.Wait()
	}), nil
}
