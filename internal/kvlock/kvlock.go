// Package kvlock forwards to outbox/kv.
package kvlock

import "github.com/patrolsync/patrolsync/outbox/kv"

// New is kv.NewLocker.
var New = kv.NewLocker
