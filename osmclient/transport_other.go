//go:build !linux

package osmclient

import (
	"net"
	"time"
)

// limitRetransmission does nothing, since TCP_USER_TIMEOUT is an option of Linux.
func limitRetransmission(*net.TCPConn, time.Duration) {}
