package memstore

import (
	"cmp"
	"container/heap"
)

// recordHeap is a priority queue from which any record can be removed.
type recordHeap struct {
	compare func(a, b *record) int
	items   []*record
	index   map[*record]int
}

func newHeap(compare func(a, b *record) int) *recordHeap {
	return &recordHeap{compare: compare, index: map[*record]int{}}
}

func byPriority(a, b *record) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.seq, b.seq))
}

func byTimer(a, b *record) int { return cmp.Or(a.timer.Compare(b.timer), cmp.Compare(a.seq, b.seq)) }

func (h *recordHeap) add(records ...*record) {
	for _, r := range records {
		heap.Push(h, r)
	}
}

func (h *recordHeap) remove(r *record) {
	if i, ok := h.index[r]; ok {
		heap.Remove(h, i)
	}
}

// first returns nil if the heap is empty.
func (h *recordHeap) first() *record {
	if len(h.items) == 0 {
		return nil
	}
	return h.items[0]
}

// top returns up to n records in order, and leaves them in the heap.
func (h *recordHeap) top(n int) []*record {
	var records []*record
	for r := h.first(); r != nil && len(records) < n; r = h.first() {
		records = append(records, r)
		h.remove(r)
	}
	h.add(records...)
	return records
}

func (h *recordHeap) Len() int           { return len(h.items) }
func (h *recordHeap) Less(i, j int) bool { return h.compare(h.items[i], h.items[j]) < 0 }

func (h *recordHeap) Swap(i, j int) {
	h.items[i], h.items[j] = h.items[j], h.items[i]
	h.index[h.items[i]], h.index[h.items[j]] = i, j
}

func (h *recordHeap) Push(item any) {
	r, _ := item.(*record)
	h.index[r] = len(h.items)
	h.items = append(h.items, r)
}

func (h *recordHeap) Pop() any {
	last := len(h.items) - 1
	r := h.items[last]
	h.items[last], h.items = nil, h.items[:last]
	delete(h.index, r)
	return r
}
