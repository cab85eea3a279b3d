//go:build !(linux || darwin || freebsd)

package backup

import "errors"

func freeSpace(string) (int64, error) { return 0, errors.ErrUnsupported }
