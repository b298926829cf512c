//go:build !linux

package devstack

import "syscall"

// DieWithParent does nothing here: an orphan lives until the next start evicts it.
func DieWithParent(*syscall.SysProcAttr, syscall.Signal) {}

func unprivileged() []identity { return nil }
