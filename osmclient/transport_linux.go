package osmclient

import (
	"math"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// limitRetransmission has the kernel end the connection when data has gone
// unacknowledged for limit. A sandbox that lacks the option is left with the
// protection that other systems have, which is better than no calls at all.
func limitRetransmission(conn *net.TCPConn, limit time.Duration) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return
	}
	millis := int(min(max(limit.Milliseconds(), 1), math.MaxInt32)) // 0 would mean no limit.
	_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, millis) })
}
