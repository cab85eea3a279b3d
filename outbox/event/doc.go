// Package event gives outbox messages types, versions and a common envelope.
//
// An application declares its aggregates and their event types once, in a
// [Catalog]. A [Type] then builds, lists and decodes its events, and a [Router]
// hands each that arrives to the function for its type and version.
//
// An event's payload is an [Envelope], and its key is
// <aggregate type>/<aggregate id>, so an ordered worker delivers each
// aggregate's events in order. Nothing here or in a store changes an event once
// it is stored.
package event
