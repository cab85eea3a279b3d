package services

import (
	"errors"
	"net"
	"strconv"
	"sync"
)

// reservations keeps connections from being collected, which would close them.
var reservations struct {
	sync.Mutex
	held []net.Conn
}

// ReservePort returns a loopback port on which a server can listen, stop and listen again. Until this
// process ends, a connection to the port stays open, so the system gives it to nobody who asks for a free one.
func ReservePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return "", err
	}
	accepted, err := listener.Accept()
	if err != nil {
		return "", errors.Join(err, client.Close())
	}
	reservations.Lock()
	defer reservations.Unlock()
	reservations.held = append(reservations.held, client, accepted)
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), nil
}
