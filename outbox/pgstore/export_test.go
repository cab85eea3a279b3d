package pgstore

import "time"

// SetSkew puts the store's clock ahead of the database's.
func (s *Store) SetSkew(skew time.Duration) { s.skew.Store(skew.Microseconds()) }
