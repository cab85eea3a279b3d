// Package memkv forwards to outbox/kv/memkv.
package memkv

import "github.com/patrolsync/patrolsync/outbox/kv/memkv"

// New is memkv.New.
var New = memkv.New
