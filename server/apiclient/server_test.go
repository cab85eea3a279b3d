package apiclient_test

import (
	"bufio"
	"context"
	"io"
	"log"
	"log/slog"
	"regexp"

	"github.com/patrolsync/patrolsync/server/internal/demo"
)

// startServer runs the demo on free ports.
func startServer() (url string, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	printed, out := io.Pipe()
	go func() { out.CloseWithError(demo.Run(ctx, demo.Options{}, out, slog.New(slog.DiscardHandler))) }()
	lines := bufio.NewScanner(printed)
	for url == "" {
		if !lines.Scan() {
			log.Panic("the demo did not start: ", lines.Err())
		}
		url = regexp.MustCompile(`http://localhost:\d+`).FindString(lines.Text())
	}
	return url, func() {
		cancel()
		_, _ = io.Copy(io.Discard, printed) // Until the demo has ended.
	}
}
