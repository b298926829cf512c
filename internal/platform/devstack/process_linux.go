package devstack

import "syscall"

func setParentDeathSignal(attr *syscall.SysProcAttr, signal syscall.Signal) { attr.Pdeathsig = signal }

const (
	nobody         = 65534
	capDACOverride = 1
)

// unprivileged lists ways for root to run Postgres as another user who can still read root's
// folders: a user namespace, which containers often forbid, or "nobody" with CAP_DAC_OVERRIDE.
func unprivileged() []identity {
	asRoot := []syscall.SysProcIDMap{{ContainerID: nobody, HostID: 0, Size: 1}}
	return []identity{
		{owner: 0, attr: syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: asRoot, GidMappings: asRoot}},
		{owner: nobody, attr: syscall.SysProcAttr{
			Credential: &syscall.Credential{Uid: nobody, Gid: nobody}, AmbientCaps: []uintptr{capDACOverride},
		}},
	}
}
