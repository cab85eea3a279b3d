package scores

import (
	"errors"
	"fmt"
)

var (
	// ErrForbidden means that a section is not the caller's.
	ErrForbidden = errors.New("the section is not the caller's")
	// ErrNoTeam means that a leader has no such game team.
	ErrNoTeam = errors.New("no such game team")
)

// InvalidError refuses what a leader asked for. Its message is for them.
type InvalidError struct {
	// Field is empty unless one field is at fault.
	Field, Message string
}

func (e *InvalidError) Error() string { return e.Message }

func invalid(field, format string, args ...any) error {
	return &InvalidError{Field: field, Message: fmt.Sprintf(format, args...)}
}

// TeamDeletedError refuses to undo an award to a game team that has been deleted.
type TeamDeletedError struct{ Name string }

func (e *TeamDeletedError) Error() string {
	return e.Name + " has been deleted, so there is nothing to undo."
}
