// Package compat keeps what the latest release promised, as baselines that later builds
// are compared with. guard.sh does that for the Go API and the OpenAPI documents. Tests
// do it for the rest with [Keeps]: each file in the folder promises lists facts, one on a
// line, that must stay true unless the changelog says otherwise.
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

var record = flag.Bool("record", false, "make today's facts the baselines, as a release does")

// Keeps fails the test for each line of promises/<name>.txt that is not among facts, unless
// the changelog names its subject. With the flag -record it then writes facts to the file.
func Keeps(t *testing.T, name string, facts []string) {
	t.Helper()
	require.NotEmpty(t, facts)
	module, err := exec.Command("go", "env", "GOMOD").Output()
	require.NoError(t, err)
	root := filepath.Dir(string(module))
	changelog, err := os.ReadFile(filepath.Join(root, "docs/changelog.md"))
	require.NoError(t, err)
	path := filepath.Join(root, "internal/dev/compat/promises", name+".txt")
	promised, err := os.ReadFile(path)
	if !*record {
		require.NoError(t, err)
	}
	assert.Empty(t, broken(string(promised), facts, string(changelog)),
		"the latest release promised these, in %s.txt, and the changelog does not name them (see docs/compatibility.md)", name)
	if *record && !t.Failed() {
		all := slices.Compact(slices.Sorted(slices.Values(facts)))
		require.NoError(t, os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o644))
	}
}

// subject finds what a fact is about: a frame's type, a metric, or a command's flag, variable or own name.
// A migration's checksum has none, so nothing excuses a change to it.
var subject = regexp.MustCompile(`^/ws/\w+ (\S+) |^(\w+) (?:is a|has the label) |^[a-z-]+ (\S+)$|^([a-z-]+)$`)

// broken returns the promises that are neither kept nor named, in backticks, under the changelog's heading "Unreleased".
func broken(promised string, facts []string, changelog string) (lost []string) {
	_, news, _ := strings.Cut(changelog, "\n## Unreleased")
	news, _, _ = strings.Cut(news, "\n## ")
	for line := range strings.Lines(promised) {
		fact := strings.TrimSpace(line)
		match := subject.FindStringSubmatch(fact)
		if named := match != nil && strings.Contains(news, "`"+strings.Join(match[1:], "")+"`"); !named && !slices.Contains(facts, fact) {
			lost = append(lost, fact)
		}
	}
	return lost
}

var (
	commandLine = regexp.MustCompile(`(?m)^  ([a-z][a-z-]*) .*\[flags]$`)
	// option matches a flag, or the name of a flag's environment variable.
	option = regexp.MustCompile(`(?m)^ {6}(--[a-z-]+)|\[([A-Z_]+)]`)
)

// Commands lists a program's commands, and the flags and environment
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
