package main

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
)

// Where a run is recorded, under the directory of the manual.
const (
	resultsPage  = "outbox/results.md"
	resultsChart = "images/benchmarks.svg"
)

// checkDocs fails unless dir has the folders that recordRun writes to.
func checkDocs(dir string) error {
	_, noPages := os.Stat(filepath.Join(dir, filepath.Dir(resultsPage)))
	_, noImages := os.Stat(filepath.Join(dir, filepath.Dir(resultsChart)))
	return errors.Join(noPages, noImages)
}

func recordRun(dir, machine string, results []result, before rates) error {
	page := bytes.NewBufferString("# Results\n\n`make bench` writes this page. [Benchmarks](benchmarks.md) gives the method.\n\n" + machine)
	printTargets(page, results, before)
	page.WriteString("\n![Medians of the run](../" + resultsChart + ")\n")
	for _, r := range results {
		r.print(page)
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, resultsChart), chart(results), 0o644),
		os.WriteFile(filepath.Join(dir, resultsPage), page.Bytes(), 0o644))
}
