package driver

import "fmt"

// Cancel is a store's CancelTx. It calls remove, which deletes messages and counts them, with a part of
// the ids at a time. They are sorted, so that two cancels lock in one order. Each subscription hears of it by [Tx.Deletions].
func Cancel(ids []string, remove func(ids []string) (int, error)) (removed int, err error) {
	for _, part := range idChunks(ids) {
		n, err := remove(part)
		if err != nil {
			return 0, fmt.Errorf("cancel: %w", err)
		}
		removed += n
	}
	return removed, nil
}
