// Package patrolcache keeps one snapshot of each section's patrols, shared by
// all its leaders and boards on all replicas, so that showing scores costs
// almost no calls to OSM.
//
// A snapshot has two lives. It is fresh for a few minutes, longer when the
// reader's budget runs low. After that it is a fallback for days, served as
// stale while OSM fails, limits or blocks. The section's terms are kept with it.
// Each process also keeps a copy, so a Store that fails costs no extra calls.
//
// The packages memcache, sqlcache and rediscache provide the [Store], and
// patrolcachetest checks another. Programs that award points read scores through
// scoresync, which corrects a snapshot by what has been written since.
package patrolcache
