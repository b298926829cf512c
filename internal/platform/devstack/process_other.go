//go:build !linux

package devstack

import "syscall"

// setParentDeathSignal does nothing, as only Linux has such a signal.
func setParentDeathSignal(*syscall.SysProcAttr, syscall.Signal) {}

func unprivileged() []identity { return nil }
