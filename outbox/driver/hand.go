package driver

import "sync"

// A hand is the memory in which a [change] keeps its rows and keys. It is used again by later
// transactions, since collecting it as garbage would take a third of a busy worker's time.
type hand struct {
	rows map[int64]*row
	keys map[string]*key
	// inHand lists the keys in the order in which they came, so that the same calls give the same results.
	inHand []*key
	// busy has the keys of the open leases, and leased those of their messages that may have rows.
	busy   map[string]bool
	leased map[int64]bool

	rowSpace    space[row]
	keySpace    space[key]
	recordSpace space[Record]
	offerSpace  space[offer]
	listSpace   space[*row]
}

var hands = sync.Pool{New: func() any {
	return &hand{rows: map[int64]*row{}, keys: map[string]*key{}, busy: map[string]bool{}, leased: map[int64]bool{}}
}}

func (h *hand) release() {
	clear(h.rows)
	clear(h.keys)
	clear(h.busy)
	clear(h.leased)
	h.inHand = h.inHand[:0]
	h.rowSpace.reset()
	h.keySpace.reset()
	h.recordSpace.reset()
	h.offerSpace.reset()
	h.listSpace.reset()
	hands.Put(h)
}

// A space hands out slices of one array, and takes a larger array when that is full.
type space[T any] struct{ used []T }

// take returns n zero values.
func (s *space[T]) take(n int) []T {
	if n > cap(s.used)-len(s.used) {
		s.used = make([]T, 0, max(n, 2*cap(s.used)))
	}
	start := len(s.used)
	s.used = s.used[:start+n]
	return s.used[start : start+n : start+n]
}

func (s *space[T]) reset() {
	clear(s.used)
	s.used = s.used[:0]
}
