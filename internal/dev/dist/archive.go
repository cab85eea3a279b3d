package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"time"
)

// stamp is every file's time, so that the same source gives the same checksums.
var stamp = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

type file struct {
	name    string
	mode    fs.FileMode
	content []byte
}

// contents is what goes into an archive.
type contents []file

// add takes the files that match a pattern, and those in the directories that do. Only a pattern that ends in * may match nothing.
func (c *contents) add(from fs.FS, pattern string, mode fs.FileMode) error {
	matches, err := fs.Glob(from, pattern)
	if len(matches) == 0 && !strings.HasSuffix(pattern, "*") {
		return errors.Join(err, fmt.Errorf("no file matches %s", pattern))
	}
	for _, match := range matches {
		err = errors.Join(err, fs.WalkDir(from, match, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := fs.ReadFile(from, name)
			*c = append(*c, file{name: name, mode: mode, content: content})
			return err
		}))
	}
	return err
}

func (c contents) tarGz(top string) ([]byte, error) {
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	archive := tar.NewWriter(compressed)
	for _, f := range c {
		header := &tar.Header{Name: path.Join(top, f.name), Mode: int64(f.mode), Size: int64(len(f.content)), ModTime: stamp}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(f.content); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), compressed.Close())
	return out.Bytes(), err
}

func (c contents) zip(top string) ([]byte, error) {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, f := range c {
		header := &zip.FileHeader{Name: path.Join(top, f.name), Method: zip.Deflate, Modified: stamp}
		header.SetMode(f.mode)
		w, err := archive.CreateHeader(header)
		if err != nil {
			return nil, err
		}
		if _, err := w.Write(f.content); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return out.Bytes(), err
}
