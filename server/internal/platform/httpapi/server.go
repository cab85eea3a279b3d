package httpapi

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// Listen binds an address, and names its setting if that fails.
func Listen(setting, addr string) (net.Listener, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("%w: free that address, or choose another with %s", err, setting)
	}
	return listener, nil
}

// Serve answers on listener until ctx ends, and then gives the requests under
// way the time of grace to finish. No reply may take longer than replyTimeout.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger, replyTimeout, grace time.Duration) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      replyTimeout,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		ErrorLog:          slog.NewLogLogger(log.With("component", "http", "event", "connection_error").Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		log.Warn("cutting off the requests still under way", "component", "http", "event", "requests_cut_off")
		_ = server.Close() // Shutdown has closed the listener, whose error is all that this reports.
	}
	if err := <-failed; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
