// Package server is the root of the reference server, whose program is
// cmd/patrolsync. It exports nothing: build a server of your own from the
// library packages.
package server
