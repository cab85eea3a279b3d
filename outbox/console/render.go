package console

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

var (
	//go:embed pages.html
	pagesHTML string
	//go:embed style.css
	styleFile string

	// A browser hashes the style after it has turned CRLF into LF.
	style                 = strings.ReplaceAll(styleFile, "\r\n", "\n")
	styleHash             = sha256.Sum256([]byte(style))
	contentSecurityPolicy = "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(styleHash[:]) +
		"'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

	pages = template.Must(template.New("").Funcs(template.FuncMap{
		"style":  func() template.CSS { return template.CSS(style) }, //nolint:gosec // It is this package's own file.
		"number": number, "duration": duration, "status": statusName,
	}).Parse(pagesHTML))
)

// frame is what every template is given.
type frame struct {
	Page         any
	AllowActions bool
	Notice       string
	// Once tells a form of this page that is sent twice from the same form of a later page.
	Once string
	now  time.Time
}

// moment is a time for the template of that name.
type moment struct{ Exact, Relative string }

// At describes t by its distance from now.
func (f frame) At(t time.Time) *moment {
	switch exact := t.UTC().Format(time.RFC3339); {
	case t.IsZero():
		return nil
	case t.Sub(f.now) >= time.Second:
		return &moment{exact, "in " + duration(t.Sub(f.now))}
	default:
		return &moment{exact, duration(f.now.Sub(t)) + " ago"}
	}
}

func duration(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return number(int(d/day)) + " days"
	case d >= 2*time.Hour:
		return fmt.Sprint(int(d.Hours()), " h")
	case d >= 2*time.Minute:
		return fmt.Sprint(int(d.Minutes()), " min")
	}
	return fmt.Sprint(max(int(d.Seconds()), 0), " s")
}

// number writes a count with commas between its thousands.
func number(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", number(n/1000), n%1000)
}

func statusName(s outbox.Status) string {
	if s == outbox.StatusDead {
		return "dead"
	}
	return string(s)
}

// payloadText is JSON, indented, or a hex dump of the start of a binary payload.
func payloadText(m outbox.Message) string {
	const mostDumped = 16 << 10
	if m.Binary() {
		dump := hex.Dump(m.Payload[:min(len(m.Payload), mostDumped)])
		if len(m.Payload) > mostDumped {
			dump += "… Download the payload for the rest."
		}
		return dump
	}
	text := m.Payload
	var indented bytes.Buffer
	if isShallow(text) && json.Indent(&indented, text, "", "  ") == nil {
		text = indented.Bytes()
	}
	return strings.ToValidUTF8(string(text), "\ufffd")
}

// isShallow reports whether JSON is safe to indent, which multiplies its size by its depth.
func isShallow(text []byte) bool {
	const deepest = 12
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	for depth := 0; depth <= deepest; {
		switch token, err := decoder.Token(); {
		case err != nil:
			return true
		case token == json.Delim('[') || token == json.Delim('{'):
			depth++
		case token == json.Delim(']') || token == json.Delim('}'):
			depth--
		}
	}
	return false
}
