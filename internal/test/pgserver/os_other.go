//go:build !unix

package pgserver

import (
	"errors"
	"fmt"
	"os/exec"
	"syscall"
)

var errNotUnix = fmt.Errorf("%w: a private server needs Unix signals", errors.ErrUnsupported)

func startTied(*exec.Cmd, *account, syscall.Signal) (untie func(), err error) { return nil, errNotUnix }

func afterDeath(_, _ string) (dismiss func(), err error) { return nil, errNotUnix }
