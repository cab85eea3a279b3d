// Package operate is for whoever runs the server: its metrics, the doctor
// command, the heartbeat, backup and restore, and the cleanup of old data.
//
// A backup holds awards as unsynced that may have reached OSM since. So a
// restored database carries a mark, and no server uses it until those awards
// have been made conflicts, which is called the quarantine.
package operate
