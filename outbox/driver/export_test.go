package driver

// SetSizes replaces the sizes that bound a transaction, until restore is called.
func SetSizes(rows, window int) (restore func()) {
	oldChunk, oldWindow, oldSpan, oldStride := chunk, minWindow, span, stride
	chunk, minWindow, span, stride = rows, window, int64(2*rows), rows
	return func() { chunk, minWindow, span, stride = oldChunk, oldWindow, oldSpan, oldStride }
}

// Log returns the log below the store.
func (s *Store) Log() Log { return s.log }

// Waiting counts the calls that the subscription's next commit would take.
func (s *Store) Waiting(topic, subscription string) int {
	found, ok := s.groups.Load(address{topic, subscription})
	if !ok {
		return 0
	}
	g := found.(*group)
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.waiting)
}
