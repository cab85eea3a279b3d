package pgstore

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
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

func numbers(values []int64) string {
	a := array{text: make([]byte, 0, 8*len(values))}
	for _, n := range values {
		a.addNumber(n)
	}
	return a.literal()
}

func (a *array) addNumber(n int64) { a.text = append(strconv.AppendInt(a.text, n, 10), ',') }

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

// columnsOf adds an array to args for each name. fields appends an item's values, in the order of the names.
func columnsOf[T any](args pgx.NamedArgs, items []T, ofNumbers, ofText []string, fields func(*T, []int64, []string) ([]int64, []string)) {
	var (
		arrays = make([]array, len(ofNumbers)+len(ofText))
		n      []int64
		s      []string
	)
	for i := range items {
		n, s = fields(&items[i], n[:0], s[:0])
		for j, value := range n {
			arrays[j].addNumber(value)
		}
		for j, value := range s {
			arrays[len(n)+j].add(value)
		}
	}
	for j, name := range slices.Concat(ofNumbers, ofText) {
		args[name] = arrays[j].literal()
	}
}

type binding struct {
	text  string
	names []string
}

// reference matches an argument, or the name of one of the outbox's tables or functions.
var reference = regexp.MustCompile(`@[a-z_]+|\boutbox_[a-z_]+`)

// bind numbers a statement's named arguments, which only pgx would take as they are, and puts the schema before its tables.
func (d *database) bind(statement string, args pgx.NamedArgs) (string, []any) {
	found, ok := d.bound.Load(statement)
	if !ok {
		b := new(binding)
		b.text = reference.ReplaceAllStringFunc(statement, func(name string) string {
			name, isArgument := strings.CutPrefix(name, "@")
			if !isArgument {
				return d.qualify(name)
			}
			if !slices.Contains(b.names, name) {
				b.names = append(b.names, name)
			}
			return "$" + strconv.Itoa(1+slices.Index(b.names, name))
		})
		found, _ = d.bound.LoadOrStore(statement, b)
	}
	b := found.(*binding)
	values := append(make([]any, 0, len(d.options)+len(b.names)), d.options...)
	for _, name := range b.names {
		values = append(values, args[name])
	}
	return b.text, values
}
