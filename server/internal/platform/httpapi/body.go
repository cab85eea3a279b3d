package httpapi

import "time"

// Body is the input or output of an operation that has only a body.
type Body[T any] struct{ Body T }

// Reply returns an operation's output.
func Reply[T any](body T) *Body[T] { return &Body[T]{Body: body} }

// OrNull returns nil for a zero value, which JSON then has as null.
func OrNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// Time returns t in UTC, or nil if it is zero.
func Time(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC())
}

// List converts items, and never returns nil, which JSON would have as null.
func List[From, To any](items []From, convert func(From) To) []To {
	list := make([]To, len(items))
	for i, item := range items {
		list[i] = convert(item)
	}
	return list
}
