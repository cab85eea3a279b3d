package scores

import (
	"errors"
	"fmt"
)

// ErrForbidden means that a section is not the caller's.
var ErrForbidden = errors.New("the section is not the caller's")

// InvalidError refuses what a leader asked for. Its message is for them.
type InvalidError struct {
	// Field is empty unless one field is at fault.
	Field, Message string
}

func (e *InvalidError) Error() string { return e.Message }

func invalid(field, format string, args ...any) error {
	return &InvalidError{Field: field, Message: fmt.Sprintf(format, args...)}
}
