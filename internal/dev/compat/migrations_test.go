package compat_test

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/compat"
)

// A file is known by its name alone, so that its package can move.
func TestTheContractOfMigrations(t *testing.T) {
	var checksums []string
	require.NoError(t, filepath.WalkDir("../../..", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == "node_modules" || entry.Name() == ".tools" || entry.Name() == ".git"):
			return fs.SkipDir
		case filepath.Base(filepath.Dir(path)) != "migrations":
			return nil
		}
		content, err := os.ReadFile(path)
		checksums = append(checksums, fmt.Sprintf("%s %x", entry.Name(), sha256.Sum256(content)))
		return err
	}))
	compat.Keeps(t, "migrations", checksums)
}
