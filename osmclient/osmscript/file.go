package osmscript

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/patrolsync/patrolsync/internal/backoff"
	"github.com/patrolsync/patrolsync/internal/clock"
)

const (
	fileFormat  = "patrolsync-osmscript-1"
	largestFile = 8 << 20
	mostLinks   = 40
	// lockTimeout bounds the wait for a run that was paused while it used the file.
	lockTimeout = 30 * time.Second
)

// file is a kv.Store that processes share. Each use holds the system's lock on a
// second file beside it, and a change replaces the file whole, so a crash leaves
// either the old content or the new.
type file struct {
	path   string // as locate gives it
	prefix string // of this application's keys
	now    func() time.Time
}

type content struct {
	Format string           `json:"format"`
	Values map[string]entry `json:"values"`
}

type entry struct {
	Value []byte `json:"value"`
	// Saved and Expires are zero for a value that is kept for ever.
	Saved   time.Time `json:"saved,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
}

// expired is true too once the clock has been put back. A killed run's lock, or a
// limit of a minute, would otherwise last until the clock caught up.
func (e entry) expired(now time.Time) bool {
	return !e.Expires.IsZero() && (!now.Before(e.Expires) || clock.InFuture(e.Saved, now))
}

func (f *file) Get(ctx context.Context, key string) (value []byte, err error) {
	err = f.use(ctx, func(values map[string]entry) bool {
		value = values[f.prefix+key].Value
		return false
	})
	return value, err
}

func (f *file) CompareAndSwap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (swapped bool, err error) {
	key = f.prefix + key
	err = f.use(ctx, func(values map[string]entry) bool {
		swapped = bytes.Equal(values[key].Value, old)
		switch {
		case !swapped:
		case len(next) == 0:
			delete(values, key)
		case ttl == 0:
			values[key] = entry{Value: next}
		default:
			now := f.now()
			values[key] = entry{Value: next, Saved: now, Expires: now.Add(ttl)}
		}
		return swapped
	})
	return swapped && err == nil, err
}

// checkWritable saves the file as it is, which fails on a full disk.
func (f *file) checkWritable(ctx context.Context) error {
	return f.use(ctx, func(map[string]entry) bool { return true })
}

// use gives visit the values that have not expired, and saves them if it returns true.
func (f *file) use(ctx context.Context, visit func(map[string]entry) (changed bool)) error {
	unlock, err := lockBeside(ctx, f.path)
	if err != nil {
		return fmt.Errorf("lock the login file %s: %w", f.path, err)
	}
	defer unlock()
	values, err := readValues(f.path)
	if err != nil {
		return fmt.Errorf("read the login file %s: %w", f.path, err)
	}
	now := f.now()
	maps.DeleteFunc(values, func(_ string, e entry) bool { return e.expired(now) })
	if !visit(values) {
		return nil
	}
	if err := writeValues(f.path, values); err != nil {
		return fmt.Errorf("save the login file %s: %w", f.path, err)
	}
	return nil
}

// locate returns the absolute path of the file that name stands for, which may not
// exist yet. So a script can change its directory, and a link stays a link, with
// one lock for both of the file's names.
func locate(name string) (string, error) {
	path, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	for range mostLinks {
		info, err := os.Lstat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist), err == nil && info.Mode().IsRegular():
			return path, nil
		case err != nil:
			return "", err
		case info.Mode()&fs.ModeSymlink == 0:
			// A device such as /dev/null reads as an empty file, and saving would replace it.
			return "", errors.New("it is not a regular file")
		}
		target, linkErr := os.Readlink(path)
		folder, folderErr := filepath.EvalSymlinks(filepath.Dir(path))
		if err := errors.Join(linkErr, folderErr); err != nil {
			return "", err
		}
		if path = target; !filepath.IsAbs(target) {
			path = filepath.Join(folder, target)
		}
	}
	return "", errors.New("it leads through too many links")
}

func lockBeside(ctx context.Context, path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(path+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, lockTimeout, errors.New("another run holds it, and may be paused"))
	defer cancel()
	for ; ctx.Err() == nil; _ = backoff.Sleep(ctx, 10*time.Millisecond) {
		taken, err := tryLock(lock)
		if taken {
			return func() { unlockFile(lock); _ = lock.Close() }, nil
		}
		if err != nil {
			return nil, errors.Join(err, lock.Close())
		}
	}
	return nil, errors.Join(context.Cause(ctx), lock.Close())
}

// readValues refuses a file that it does not understand, which may be something
// else that was named by mistake, or may hold a block.
func readValues(path string) (map[string]entry, error) {
	c := content{Values: map[string]entry{}}
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return c.Values, nil
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, largestFile))
	if err != nil {
		return nil, err
	}
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF"))) // An editor may have saved it.
	if len(data) > 0 && (json.Unmarshal(data, &c) != nil || c.Format != fileFormat || c.Values == nil) {
		return nil, errors.New("it is not the UTF-8 JSON that osmscript writes; name another file, or delete this one and sign in again")
	}
	return c.Values, nil
}

func writeValues(path string, values map[string]entry) error {
	data, err := json.MarshalIndent(content{fileFormat, values}, "", "  ")
	if err != nil {
		return err
	}
	temporary := path + ".new"
	_ = os.Remove(temporary) // A crash may have left one.
	f, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(append(data, '\n'))
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return errors.Join(err, os.Remove(temporary))
	}
	if err := os.Rename(temporary, path); err != nil {
		return err
	}
	// Syncing the folder makes the rename outlast a power cut, on systems that can.
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		_, _ = folder.Sync(), folder.Close()
	}
	return nil
}
