// Package push tells every open screen that something has changed.
//
// A [Bus] carries events between replicas. An event names a thing and carries
// none of its state, so a repeated one does no harm, and a replica that may have
// missed some reads the database again. Replicas talk by Postgres's NOTIFY even
// where there is a Redis, so that push outlasts an outage of Redis. On SQLite
// there is one server and nothing to send, but it watches for commands that write
// to its file.
//
// A [Hub] holds this replica's WebSockets, of boards and of leaders, and turns
// events into frames. A socket at rest costs one goroutine.
package push
