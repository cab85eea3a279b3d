package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// The lines of benchmarks.md between which a run is recorded.
const (
	runBegins = "<!-- make bench writes from here -->\n"
	runEnds   = "<!-- to here -->\n"
)

// docsPage is benchmarks.md without its last run.
type docsPage struct{ dir, before, after string }

func readDocs(dir string) (docsPage, error) {
	path := filepath.Join(dir, "benchmarks.md")
	text, err := os.ReadFile(path)
	if err != nil {
		return docsPage{}, err
	}
	before, rest, begins := strings.Cut(string(text), runBegins)
	_, after, ends := strings.Cut(rest, runEnds)
	if !begins || !ends {
		return docsPage{}, fmt.Errorf("%s lacks the lines %q and %q", path, runBegins, runEnds)
	}
	return docsPage{dir, before, after}, os.MkdirAll(filepath.Join(dir, "images"), 0o755)
}

func (p docsPage) record(machine string, results []result, before rates) error {
	var run strings.Builder
	run.WriteString("\n" + machine)
	printTargets(&run, results, before)
	run.WriteString("\n![Medians of the run](images/benchmarks.svg)\n")
	for _, r := range results {
		r.print(&run)
	}
	page := p.before + runBegins + run.String() + "\n" + runEnds + p.after
	return errors.Join(
		os.WriteFile(filepath.Join(p.dir, "images", "benchmarks.svg"), chart(results), 0o644),
		os.WriteFile(filepath.Join(p.dir, "benchmarks.md"), []byte(page), 0o644))
}
