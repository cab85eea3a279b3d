package app

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/patrolsync/patrolsync/credentials"
)

// KeyFile is where the keys are when ENCRYPTION_KEY is not set.
func (d Database) KeyFile() string { return filepath.Join(d.DataDir, "encryption.key") }

// Keys returns the keys that encrypt OSM tokens, the current one first. With
// no ENCRYPTION_KEY they are those of the key file, which is made if missing.
func (s Storage) Keys() ([][]byte, error) {
	if keys, err := s.ExistingKeys(); !errors.Is(err, os.ErrNotExist) {
		return keys, err
	}
	if err := createKeyFile(s.KeyFile()); err != nil {
		return nil, fmt.Errorf("the key file in DATA_DIR: %w", err)
	}
	return s.ExistingKeys()
}

// ExistingKeys is Keys that returns os.ErrNotExist rather than make a file.
func (s Storage) ExistingKeys() ([][]byte, error) {
	if s.EncryptionKey != "" {
		return credentials.ParseKeys(s.EncryptionKey)
	}
	path := s.KeyFile()
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("the key file in DATA_DIR: %w", err)
	}
	// In a file, a line for each key is as natural as commas.
	keys, err := credentials.ParseKeys(strings.ReplaceAll(string(content), "\n", ","))
	if err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): restore it, or delete it and have leaders sign in again", path, err)
	}
	return keys, nil
}

// createKeyFile links a finished file into place, so that neither a crash nor
// a second process can leave half a key or replace one that is in use.
func createKeyFile(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".key-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = fmt.Fprintln(draft, base64.StdEncoding.EncodeToString(credentials.NewKey()))
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Link(draft.Name(), path); err == nil || errors.Is(err, os.ErrExist) {
		return nil
	}
	// Some file systems, such as FAT, have no links.
	return os.Rename(draft.Name(), path)
}
