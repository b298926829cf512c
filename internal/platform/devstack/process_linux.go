package devstack

import "syscall"

// DieWithParent has the kernel signal a child when its parent is killed.
func DieWithParent(attr *syscall.SysProcAttr, signal syscall.Signal) { attr.Pdeathsig = signal }

const (
	nobody         = 65534
	capDACOverride = 1
)

// unprivileged lists ways for root to run a program that refuses to be root, while
// it can still enter root's folders. Containers often forbid the first.
func unprivileged() []identity {
	asRoot := []syscall.SysProcIDMap{{ContainerID: nobody, HostID: 0, Size: 1}}
	return []identity{
		{owner: 0, attr: syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: asRoot, GidMappings: asRoot}},
		{owner: nobody, attr: syscall.SysProcAttr{
			Credential: &syscall.Credential{Uid: nobody, Gid: nobody}, AmbientCaps: []uintptr{capDACOverride},
		}},
	}
}
