// Package e2e tests the whole server over HTTP. Below it are the rig that such
// tests share (servertest), the chaos run, the benchmarks under load, and the
// data that each release stored (fixtures).
package e2e
