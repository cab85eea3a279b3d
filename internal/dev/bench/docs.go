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

func (p docsPage) record(machine string, results []result) error {
	var (
		run  strings.Builder
		errs []error
	)
	draw := func(alt, name string, picture []byte) {
		fmt.Fprintf(&run, "\n![%s](images/%s)\n", alt, name)
		errs = append(errs, os.WriteFile(filepath.Join(p.dir, "images", name), picture, 0o644))
	}
	run.WriteString("\n" + machine)
	printTargets(&run, results)
	draw("Medians of the run", "benchmarks.svg", chart(results))
	for _, r := range results {
		if r.print(&run); r.name == heldScenario {
			draw("The rate over time, behind a held snapshot", "held-snapshot.svg", timeline(r))
		}
	}
	page := p.before + runBegins + run.String() + "\n" + runEnds + p.after
	return errors.Join(append(errs, os.WriteFile(filepath.Join(p.dir, "benchmarks.md"), []byte(page), 0o644))...)
}
