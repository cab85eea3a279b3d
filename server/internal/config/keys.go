package config

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/patrolsync/patrolsync/credentials"
)

// Keys returns the keys that encrypt OSM tokens, the current one first. With
// no ENCRYPTION_KEY they are those of the key file, which is made if missing.
func (s Storage) Keys() ([][]byte, error) {
	if s.EncryptionKey != "" {
		return credentials.ParseKeys(s.EncryptionKey)
	}
	path := filepath.Join(s.DataDir, "encryption.key")
	content, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		if err = createKeyFile(path); err == nil {
			content, err = os.ReadFile(path)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the key file in DATA_DIR: %w", err)
	}
	keys, err := credentials.ParseKeys(string(content))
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
