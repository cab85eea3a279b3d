package memstore

import (
	"cmp"
	"iter"

	"github.com/tidwall/btree"

	"github.com/patrolsync/patrolsync/outbox/driver"
)

// An index holds any number of named lists, each in the order of its values' places and then of their names.
type index[V any] struct{ tree *btree.BTreeG[entry[V]] }

type entry[V any] struct {
	list  string
	place driver.Place
	name  string
	value V
}

func newIndex[V any]() index[V] {
	return index[V]{btree.NewBTreeGOptions(func(a, b entry[V]) bool {
		return cmp.Or(cmp.Compare(a.list, b.list), a.place.Compare(b.place), cmp.Compare(a.name, b.name)) < 0
	}, btree.Options{NoLocks: true})}
}

// put adds a value, unless its place is the end.
func (x index[V]) put(list string, place driver.Place, name string, value V) {
	if place != (driver.Place{}) {
		x.tree.Set(entry[V]{list, place, name, value})
	}
}

func (x index[V]) remove(list string, place driver.Place, name string) {
	x.tree.Delete(entry[V]{list: list, place: place, name: name})
}

func (x index[V]) get(list string, place driver.Place) V {
	e, _ := x.tree.Get(entry[V]{list: list, place: place})
	return e.value
}

// from returns a list's values from a place on, or from there back.
func (x index[V]) from(list string, place driver.Place, backwards bool) iter.Seq[V] {
	scan := x.tree.Ascend
	if backwards {
		scan = x.tree.Descend
	}
	return func(yield func(V) bool) {
		scan(entry[V]{list: list, place: place}, func(e entry[V]) bool { return e.list == list && yield(e.value) })
	}
}

// first returns up to limit values, and stops at one that is not within bounds.
func first[V any](values iter.Seq[*V], limit int, within func(*V) bool) (some []V) {
	for v := range values {
		if len(some) == limit || within != nil && !within(v) {
			break
		}
		some = append(some, *v)
	}
	return some
}
