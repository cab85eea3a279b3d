package memstore

import "container/heap"

// heapOf is a priority queue from which any item can be removed.
type heapOf[T any] struct {
	compare func(a, b *T) int
	items   []*T
	index   map[*T]int
}

func newHeap[T any](compare func(a, b *T) int) *heapOf[T] {
	return &heapOf[T]{compare: compare, index: map[*T]int{}}
}

func (h *heapOf[T]) add(items ...*T) {
	for _, item := range items {
		heap.Push(h, item)
	}
}

// remove does nothing if the item is not in the heap.
func (h *heapOf[T]) remove(item *T) {
	if i, ok := h.index[item]; ok {
		heap.Remove(h, i)
	}
}

// first returns nil if the heap is empty.
func (h *heapOf[T]) first() *T {
	if len(h.items) == 0 {
		return nil
	}
	return h.items[0]
}

// top returns the first items in order, for as long as wanted accepts them and
// up to n, and leaves them in the heap.
func (h *heapOf[T]) top(n int, wanted func(*T) bool) []*T {
	var items []*T
	for item := h.first(); item != nil && len(items) < n && wanted(item); item = h.first() {
		items = append(items, item)
		h.remove(item)
	}
	h.add(items...)
	return items
}

func (h *heapOf[T]) Len() int           { return len(h.items) }
func (h *heapOf[T]) Less(i, j int) bool { return h.compare(h.items[i], h.items[j]) < 0 }

func (h *heapOf[T]) Swap(i, j int) {
	h.items[i], h.items[j] = h.items[j], h.items[i]
	h.index[h.items[i]], h.index[h.items[j]] = i, j
}

func (h *heapOf[T]) Push(value any) {
	item, _ := value.(*T)
	h.index[item] = len(h.items)
	h.items = append(h.items, item)
}

func (h *heapOf[T]) Pop() any {
	last := len(h.items) - 1
	item := h.items[last]
	h.items[last], h.items = nil, h.items[:last]
	delete(h.index, item)
	return item
}
