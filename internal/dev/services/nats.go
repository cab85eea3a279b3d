package services

import (
	"bufio"
	"context"
	"io"
	"net"
	"strconv"
	"strings"
	"syscall"
	"time"
)

var natsProgram = program{
	name: "NATS", binary: "nats-server", apt: "nats-server", brew: "nats-server", conda: "nats-server", dirs: []string{"/usr/sbin"},
}

// NATSInstalled reports whether StartNATS would install nothing.
func NATSInstalled() bool { return natsProgram.find() != "" }

// NATSVersions returns the versions that run as clusters. The first answers a repeat of a
// refused message as if it had stored it. The second is the newest that go.mod's Go can build.
func NATSVersions() []string { return []string{"2.10.27", "2.15.3"} }

// natsVersion is built from its Go module, since no package has a choice of versions.
// The name in conda is only that of its directory.
func natsVersion(version string) program {
	return program{name: "NATS " + version, binary: "nats-server", conda: "nats-server-" + version, module: "github.com/nats-io/nats-server/v2@v" + version}
}

// NATSVersionInstalled reports whether StartNATSCluster would install nothing.
func NATSVersionInstalled(version string) bool { return natsVersion(version).find() != "" }

// StartNATSCluster starts three servers of one of [NATSVersions], and returns those that it
// has started even with an error. They may not yet have a leader. None tells a client of the others.
func StartNATSCluster(ctx context.Context, out io.Writer, version string) (servers []*Server, err error) {
	routes := make([]string, 3)
	for i := range routes {
		port, err := ReservePort()
		if err != nil {
			return nil, err
		}
		routes[i] = "nats://127.0.0.1:" + port
	}
	for i, route := range routes {
		server, err := startNATS(ctx, out, natsVersion(version), "--name", "n"+strconv.Itoa(i), "--no_advertise",
			"--cluster_name", "test", "--cluster", route, "--routes", strings.Join(routes, ","))
		if err != nil {
			return servers, err
		}
		servers = append(servers, server)
	}
	return servers, nil
}

// StartNATS starts a NATS server with JetStream, whose streams survive a
// restart. If it has to install the server, it says so on out.
func StartNATS(ctx context.Context, out io.Writer, args ...string) (*Server, error) {
	return startNATS(ctx, out, natsProgram, args...)
}

func startNATS(ctx context.Context, out io.Writer, p program, args ...string) (*Server, error) {
	binary, port, err := p.locate(ctx, out)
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
