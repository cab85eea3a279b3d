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
//
// # What it leaves out
//
// It has no kernel, which the chaos test has, and none of the cases that the manual lists
// as limits of the guarantee. Tests of single cases stand in for these:
//
//   - late writes together with edits, a restore or a day's outage;
//   - a backup that is taken while several awards share an unconfirmed write;
//   - a discarded opposite award;
//   - edits together with resets.
//
// After a late write or a reset, a patrol's total is checked only at the end, as are the
// changes seen in OSM. After an unannounced restore the shown total is not checked.
// In most long outages the replicas are switched off for the middle part.
package simulation
