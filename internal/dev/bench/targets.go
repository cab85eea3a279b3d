package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
)

// earlierRun stands, in a target, for the same contender in the run that -before names.
const earlierRun = "an earlier run"

// A target bounds the ratio of two contenders' medians, or the median itself if to is empty.
type target struct {
	of, to string
	bound  float64
	// most makes the bound an upper one.
	most bool
	// column is what is compared, if that is not the scenario's own measure.
	column column
}

func atLeast(ratio float64, of, to string) target { return target{of: of, to: to, bound: ratio} }

func noSlower(of string) target { return atLeast(1, of, earlierRun) }

// rates holds the medians of a run, by scenario and contender.
type rates map[[2]string]float64

// rateLine matches the line that names a scenario, or a row whose median is a rate.
var rateLine = regexp.MustCompile("(?m)^(?:Scenario: `(.+)`|\\| ([^|]+) \\|.*\\| ([0-9,.]+)/s \\|)")

// readRates reads a file that holds what a run printed.
func readRates(path string) (rates, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	found, scenario := rates{}, ""
	for _, match := range rateLine.FindAllStringSubmatch(string(text), -1) {
		if match[1] != "" {
			scenario = match[1]
		} else if rate, err := strconv.ParseFloat(strings.ReplaceAll(match[3], ",", ""), 64); err == nil {
			found[[2]string{scenario, match[2]}] = rate
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%s holds no rates: -before takes the output of an earlier run", path)
	}
	return found, nil
}

// printTargets leaves out a target whose contenders did not run.
func printTargets(out io.Writer, results []result, before rates) {
	fmt.Fprint(out, "\n### Targets\n\n")
	printHead(out, "work", "measure", "target", "measured", "")
	for _, r := range results {
		for _, t := range r.targets {
			of, to := r.index(t.of), r.index(t.to)
			if of < 0 || to < 0 && t.to != "" && t.to != earlierRun {
				continue
			}
			name, read := t.of, valueOf
			if t.to != "" {
				name += " ÷ " + t.to
			}
			if t.column.of != nil {
				name, read = name+": "+t.column.title, t.column.of
			}
			got := r.quantile(of, read, 0.5)
			if to >= 0 {
				got /= r.quantile(to, read, 0.5)
			} else if t.to == earlierRun {
				earlier, ok := before[[2]string{r.name, t.of}]
				if !ok {
					continue
				}
				got /= earlier
			}
			printRow(out, r.title, name, t.String(), figure(got), t.verdict(got))
		}
	}
}

func (t target) String() string {
	if t.most {
		return fmt.Sprint("at most ", t.bound)
	}
	return fmt.Sprint("at least ", t.bound)
}

func (t target) verdict(got float64) string {
	if t.most && got <= t.bound || !t.most && got >= t.bound {
		return "met"
	}
	return "**missed**"
}
