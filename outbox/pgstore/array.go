package pgstore

import (
	"bytes"
	"strings"
)

// array builds the text of a Postgres array, which every driver can send. An
// empty string is NULL, and NULLs at the end are left out.
type array struct {
	text  []byte
	nulls int // those not yet written
}

func arrayOf(values []string) string {
	var a array
	for _, value := range values {
		a.add(value)
	}
	return a.literal()
}

func (a *array) add(value string) {
	if value == "" {
		a.nulls++
		return
	}
	for ; a.nulls > 0; a.nulls-- {
		a.text = append(a.text, "NULL,"...)
	}
	a.text = append(a.text, '"')
	for i := strings.IndexAny(value, `"\`); i >= 0; i = strings.IndexAny(value, `"\`) {
		a.text = append(append(a.text, value[:i]...), '\\', value[i])
		value = value[i+1:]
	}
	a.text = append(append(a.text, value...), '"', ',')
}

func (a array) literal() string { return "{" + string(bytes.TrimSuffix(a.text, []byte(","))) + "}" }
