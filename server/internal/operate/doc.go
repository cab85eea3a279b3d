// Package operate is what an operator's commands do to a server's database: open
// it, and lift OSM's block. The packages below it hold the
// backups, the doctor with the heartbeat, and the metrics.
package operate
