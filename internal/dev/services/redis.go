package services

import (
	"context"
	"io"
	"syscall"

	"github.com/redis/rueidis"
)

var redisProgram = program{name: "Redis", binary: "redis-server", apt: "redis-server", brew: "redis", conda: "redis-server"}

// StartRedis starts a Redis that saves nothing, so a restart empties it, unless
// args say otherwise. If it has to install Redis, it says so on out.
func StartRedis(ctx context.Context, out io.Writer, args ...string) (*Server, error) {
	binary, port, err := redisProgram.locate(ctx, out)
	if err != nil {
		return nil, err
	}
	address := "127.0.0.1:" + port
	s := &Server{
		URL: "redis://" + address, name: "Redis", gentle: syscall.SIGTERM, abrupt: syscall.SIGKILL,
		command: append([]string{binary, "--bind", "127.0.0.1", "--port", port, "--save", ""}, args...),
		ready: func(ctx context.Context) error {
			client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{address}, DisableCache: true, DisableRetry: true})
			if err != nil {
				return err
			}
			defer client.Close()
			return client.Do(ctx, client.B().Ping().Build()).Error()
		},
	}
	return s.launch(ctx)
}
