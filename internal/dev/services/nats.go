package services

import (
	"bufio"
	"context"
	"io"
	"net"
	"syscall"
	"time"
)

var natsProgram = program{
	name: "NATS", binary: "nats-server", apt: "nats-server", brew: "nats-server", conda: "nats-server", dirs: []string{"/usr/sbin"},
}

// NATSInstalled reports whether StartNATS would install nothing.
func NATSInstalled() bool { return natsProgram.find() != "" }

// StartNATS starts a NATS server with JetStream, whose streams survive a
// restart. If it has to install the server, it says so on out.
func StartNATS(ctx context.Context, out io.Writer, args ...string) (*Server, error) {
	binary, port, err := natsProgram.locate(ctx, out)
	if err != nil {
		return nil, err
	}
	address := "127.0.0.1:" + port
	s := &Server{
		URL: "nats://" + address, name: "NATS", gentle: syscall.SIGINT, abrupt: syscall.SIGKILL,
		command: append([]string{binary, "--addr", "127.0.0.1", "--port", port, "--jetstream", "--store_dir", "."}, args...),
		// The server greets a client once it is ready, before any TLS or credentials.
		ready: func(ctx context.Context) error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			if err != nil {
				return err
			}
			defer conn.Close()
			if err := conn.SetDeadline(time.Now().Add(5 * time.Second)); err != nil {
				return err
			}
			_, err = bufio.NewReader(conn).ReadString('\n')
			return err
		},
	}
	return s.launch(ctx)
}
