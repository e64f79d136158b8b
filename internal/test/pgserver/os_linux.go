package pgserver

import (
	"os/exec"
	"syscall"
)

// startTied starts cmd so that it gets the signal quit when the calling thread ends.
func startTied(cmd *exec.Cmd, as *account, quit syscall.Signal) (untie func(), err error) {
	cmd.SysProcAttr = childAttr(as)
	cmd.SysProcAttr.Pdeathsig = quit
	return func() {}, cmd.Start()
}
