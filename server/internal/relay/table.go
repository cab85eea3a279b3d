package relay

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
)

// table is rows of cells, the first of them headings.
type table [][]any

func (t table) print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range t {
		cells := make([]string, len(row))
		for i, cell := range row {
			if at, ok := cell.(time.Time); !ok {
				cells[i] = printable(fmt.Sprint(cell))
			} else if !at.IsZero() {
				cells[i] = at.UTC().Format(time.RFC3339)
			}
			cells[i] = orDash(cells[i])
		}
		if _, err := fmt.Fprintln(w, strings.Join(cells, "\t")); err != nil {
			return err
		}
	}
	return w.Flush()
}

// printBySubscription prints a table whose second column is the subscription. It
// leaves that out if every row is about a default one.
func (t table) printBySubscription(out io.Writer) error {
	if !slices.ContainsFunc(t[1:], func(row []any) bool { return row[1] != "" }) {
		for i := range t {
			t[i] = slices.Delete(t[i], 1, 2)
		}
	}
	return t.print(out)
}

// printable keeps stored text from breaking a line or steering the terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, s)
}

func orDash(s string) string { return cmp.Or(s, "-") }
