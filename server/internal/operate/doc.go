// Package operate is what an operator's commands do to a server's database: open
// it, lift OSM's block, and list or forget leaders. The packages below it hold the
// backups, the doctor with the heartbeat, and the metrics.
package operate
