//go:build unix && !linux

package pgserver

import (
	"fmt"
	"os/exec"
	"strconv"
	"syscall"
)

// startTied starts cmd so that it gets the signal quit if this process ends before untie is called.
func startTied(cmd *exec.Cmd, as *account, quit syscall.Signal) (untie func(), err error) {
	cmd.SysProcAttr = childAttr(as)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	untie, err = afterDeath(fmt.Sprintf(`kill -%d "$1"`, int(quit)), strconv.Itoa(cmd.Process.Pid))
	if err != nil {
		_ = cmd.Process.Signal(quit)
		_ = cmd.Wait()
	}
	return untie, err
}
