//go:build !unix

package backup

// Windows refuses to rename a file that SQLite has open, which does the work of a lock.
const canLinkOpenFiles = false

func lock(string) (release func(), err error) { return func() {}, nil }

func giveToOwnerOf(_, _ string) error { return nil }
