// Package compat keeps what each release promised, as baselines that later builds
// are compared with. guard.sh does that for the Go API and the OpenAPI documents.
// Tests do it for the rest with [Keeps]: each file in the folder promises lists
// facts, one on a line, that must stay true.
package compat

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var record = flag.Bool("record", false, "add today's facts to the baselines, as a release does")

// Keeps fails the test for each line of promises/<name>.txt that is not among facts.
// With the flag -record it then adds the new facts to the file. It never removes one.
func Keeps(t *testing.T, name string, facts []string) {
	t.Helper()
	require.NotEmpty(t, facts)
	module, err := exec.Command("go", "env", "GOMOD").Output()
	require.NoError(t, err)
	path := filepath.Join(filepath.Dir(string(module)), "internal/dev/compat/promises", name+".txt")
	content, err := os.ReadFile(path)
	if !*record {
		require.NoError(t, err)
	}
	promised := strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, fact := range promised {
		assert.True(t, slices.Contains(facts, fact), "a release promised this, in %s.txt (see docs/compatibility.md): %s", name, fact)
	}
	if *record {
		all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(promised, facts))))
		require.NoError(t, os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o644))
	}
}

var (
	commandLine = regexp.MustCompile(`(?m)^  ([a-z][a-z-]*) .*\[flags]$`)
	// option matches a flag with its default, or the name of a flag's environment variable.
	option = regexp.MustCompile(`(?m)^ {6}(--[a-z-]+(?:=\S+)?)|\[([A-Z_]+)]`)
)

// Commands lists a program's commands, and the flags, defaults and environment
// variables of each. help returns what the program prints for its arguments.
func Commands(help func(args ...string) string) (facts []string) {
	for _, match := range commandLine.FindAllStringSubmatch(help("--help"), -1) {
		command := match[1]
		facts = append(facts, command)
		for _, found := range option.FindAllStringSubmatch(help(command, "--help"), -1) {
			facts = append(facts, command+" "+found[1]+found[2])
		}
	}
	return facts
}

var (
	metricType = regexp.MustCompile(`^# TYPE (\w+) (\w+)`)
	labelName  = regexp.MustCompile(`[{,](\w+)="`)
)

// Metrics lists the name and type of each metric in a Prometheus scrape, and the
// names of its labels. It leaves out those of Go's runtime, which are not ours to keep.
func Metrics(scrape string) (facts []string) {
	var metric string
	for line := range strings.Lines(scrape) {
		if match := metricType.FindStringSubmatch(line); match != nil {
			metric = match[1]
			facts = append(facts, metric+" is a "+match[2])
		}
		for _, label := range labelName.FindAllStringSubmatch(line, -1) {
			facts = append(facts, metric+" has the label "+label[1])
		}
	}
	return slices.DeleteFunc(facts, func(fact string) bool { return strings.HasPrefix(fact, "go_") || strings.HasPrefix(fact, "process_") })
}
