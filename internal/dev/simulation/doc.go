// Package simulation runs the real score sync, worker, guard, credentials and
// cache on the in-memory backends, under virtual time and seeded faults, and
// checks them against a model of what OSM should hold. It is all tests.
//
// Every call that a replica makes to a store or to OSM stops at a gate. The
// scheduler lets one through at a time, chosen by the seed, and may instead fail
// it, pause its replica or crash it. So a seed is one exact interleaving:
//
//	go test ./internal/dev/simulation -run Seeds -seed 1234 -v
//
// For two minutes, leaders award, undo and look while those faults strike. Some
// seeds add a disaster: an outage of up to 16 days, writes that land after their
// settle time, or a database that goes back in time, with or without a word to
// the replicas. Then the faults stop, leaders answer what
// they are asked, and every award must come to rest.
package simulation
