// Package load has the benchmarks of the whole server, as a real process with
// its default settings and no limit on request rates. `make bench` runs them.
package load
