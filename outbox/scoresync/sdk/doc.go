// Package sdk opens all that a score server needs, in one call on a Postgres or
// SQLite database.
//
// [Open] migrates the database, builds the guard, the logins, the cache and the
// score service, and makes a restored database safe. [SDK.Run] does their
// background work, deletes old data, re-encrypts logins, and stops the parts in
// the right order. Sessions and routes are left to the program, which calls
// [SDK.SignIn] when OSM sends a leader back, and [SDK.Account] for each request.
package sdk
