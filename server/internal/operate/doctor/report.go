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
	// findings has what was said, for Examine.
	findings []Finding
}

// print writes a line that Examine leaves out.
func (r *report) print(level Level, topic, format string, args ...any) (text string) {
	text = strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ") // Drivers' errors can have several lines.
	if level != OK {
		r.problems = append(r.problems, topic+": "+text)
	}
	_, _ = fmt.Fprintf(r.out, "%-5s %-9s %s\n", map[Level]string{OK: "ok", Warn: "warn", Fail: "FAIL"}[level], topic, text)
	return text
}

func (r *report) line(level Level, topic, format string, args ...any) {
	r.findings = append(r.findings, Finding{Topic: topic, Level: level, Detail: r.print(level, topic, format, args...)})
}

// inPlainWords gives the last line words of its own, in the place of its topic's.
func (r *report) inPlainWords(summary, advice string) {
	last := &r.findings[len(r.findings)-1]
	last.Summary, last.Advice = summary, advice
}

func (r *report) ok(topic, format string, args ...any) { r.line(OK, topic, format, args...) }

func (r *report) warn(topic, format string, args ...any) { r.line(Warn, topic, format, args...) }

func (r *report) fail(topic, format string, args ...any) {
	r.failures++
	r.line(Fail, topic, format, args...)
}

// failed reports err, if there is one.
func (r *report) failed(topic string, err error) bool {
	if err != nil {
		r.fail(topic, "%v", err)
	}
	return err != nil
}
