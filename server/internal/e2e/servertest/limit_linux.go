package servertest

import (
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// LimitFiles makes the kernel refuse any write past size bytes into a file, for
// a replica from StartProcess. Calling lift ends that.
func (r *Replica) LimitFiles(size uint64) (lift func()) {
	var old unix.Rlimit
	require.NoError(r.cluster.t, unix.Prlimit(r.process.Pid, unix.RLIMIT_FSIZE, nil, &old))
	set := func(limit unix.Rlimit) {
		require.NoError(r.cluster.t, unix.Prlimit(r.process.Pid, unix.RLIMIT_FSIZE, &limit, nil))
	}
	set(unix.Rlimit{Cur: size, Max: old.Max})
	return func() { set(old) }
}
