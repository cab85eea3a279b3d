// Package osmclient speaks to Online Scout Manager (OSM): OAuth, a leader's
// profile and terms, and a section's patrols and their points.
//
// [Client] is the interface and [HTTP] implements it. Package osmtest has a
// fake, and package ratelimit a guard that keeps any Client within OSM's limits.
// [HTTP.Call] reaches any other endpoint. For a script, package osmscript sets
// all of this up in one call.
//
// OSM can only overwrite a total, so repeating a write is not safe. The client
// sends each write at most once, and [NotApplied] says whether one that failed
// provably did not happen.
//
// Replies hold children's personal data. The client counts a patrol's members
// and drops them, and no error quotes a reply.
package osmclient
