package doctor

import (
	"fmt"
	"io"
	"strings"
)

// report prints each finding at once, since the next check may take a while.
type report struct {
	out      io.Writer
	failures int
	// problems has the text of every warning and failure.
	problems []string
}

func (r *report) line(verdict, topic, format string, args ...any) {
	text := strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ") // Drivers' errors can have several lines.
	if verdict != "ok" {
		r.problems = append(r.problems, topic+": "+text)
	}
	_, _ = fmt.Fprintf(r.out, "%-5s %-9s %s\n", verdict, topic, text)
}

func (r *report) ok(topic, format string, args ...any) { r.line("ok", topic, format, args...) }

func (r *report) warn(topic, format string, args ...any) { r.line("warn", topic, format, args...) }

func (r *report) fail(topic, format string, args ...any) {
	r.failures++
	r.line("FAIL", topic, format, args...)
}

// failed reports err, if there is one.
func (r *report) failed(topic string, err error) bool {
	if err != nil {
		r.fail(topic, "%v", err)
	}
	return err != nil
}
