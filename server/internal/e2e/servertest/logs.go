package servertest

import (
	"encoding/json"
	"strings"
	"sync"
)

// Logs collects lines of JSON. It is safe for concurrent use.
type Logs struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *Logs) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Logs) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Find returns the lines in which an attribute has a value.
func (l *Logs) Find(attribute, value string) (found []map[string]any) {
	for line := range strings.Lines(l.String()) {
		var record map[string]any
		if strings.Contains(line, value) && json.Unmarshal([]byte(line), &record) == nil && record[attribute] == value {
			found = append(found, record)
		}
	}
	return found
}

func (l *Logs) withoutRequests() string {
	var kept strings.Builder
	for line := range strings.Lines(l.String()) {
		if !strings.Contains(line, `"msg":"request served"`) {
			kept.WriteString(line)
		}
	}
	return kept.String()
}
