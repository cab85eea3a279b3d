// Package pick selects from slices, and leaves them unchanged.
package pick

// Where returns the items that pass the test, or nil if none does.
func Where[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// Distinct returns the keys of items in the order in which they first appear.
func Distinct[T any](items []T, key func(T) int64) (keys []int64) {
	seen := map[int64]bool{}
	for _, item := range items {
		if k := key(item); !seen[k] {
			seen[k], keys = true, append(keys, k)
		}
	}
	return keys
}
