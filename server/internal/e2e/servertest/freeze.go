//go:build unix

package servertest

import (
	"syscall"

	"github.com/stretchr/testify/require"
)

// Freeze is SIGSTOP, for a replica from StartProcess. Calling thaw lets it go on.
func (r *Replica) Freeze() (thaw func()) {
	require.NoError(r.cluster.t, r.process.Signal(syscall.SIGSTOP))
	return func() { require.NoError(r.cluster.t, r.process.Signal(syscall.SIGCONT)) }
}
