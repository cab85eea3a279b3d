package main

import (
	"bytes"
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryScenarioRuns(t *testing.T) {
	var out bytes.Buffer
	docs := t.TempDir()
	file, page := filepath.Join(docs, "chart.svg"), filepath.Join(docs, "outbox", "results.md")
	require.ErrorContains(t, run(t.Context(), []string{"-docs", docs}, &out, io.Discard), "-docs must be the manual's directory")
	require.NoError(t, os.Mkdir(filepath.Join(docs, "images"), 0o700))
	require.NoError(t, os.Mkdir(filepath.Dir(page), 0o700))
	require.NoError(t, os.WriteFile(page, []byte("the last run\n"), 0o600))
	require.NoError(t, run(t.Context(), []string{"-scale", "0.001", "-rounds", "1", "-chart", file, "-docs", docs}, &out, io.Discard))

	targets := 0
	for _, s := range scenarios(1) {
		require.Contains(t, out.String(), "### "+s.title)
		for _, goal := range s.targets {
			if goal.to != earlierRun {
				targets++
			}
		}
	}
	require.Equal(t, targets, strings.Count(out.String(), "| at "))
	for _, file := range []string{file, filepath.Join(docs, "images", "benchmarks.svg")} {
		svg, err := os.ReadFile(file)
		require.NoError(t, err)
		var drawn struct {
			Texts []string `xml:"text"`
		}
		require.NoError(t, xml.Unmarshal(svg, &drawn))
		require.Contains(t, drawn.Texts, nameRiverTuned)
	}
	recorded, err := os.ReadFile(page)
	require.NoError(t, err)
	require.Regexp(t, `(?s)^# Results\n.*### Targets.*\(\.\./images/benchmarks\.svg\).*### Bulk enqueue`, string(recorded))
	require.NotContains(t, string(recorded), "the last run")
}

func TestTargetsAreMetOrMissed(t *testing.T) {
	r := result{
		scenario: scenario{name: "s", unit: perSecond, contenders: []contender{{name: "a, b"}, {name: "c"}}},
		samples:  [][]sample{{{value: 90_000, wal: 800}, {value: 1000, wal: 800}, {value: 6000, wal: 1}}, {{value: 2000}}},
	}
	var printed bytes.Buffer
	r.print(&printed)
	file := filepath.Join(t.TempDir(), "run.md")
	require.NoError(t, os.WriteFile(file, printed.Bytes(), 0o600))
	before, err := readRates(file)
	require.NoError(t, err)
	require.Equal(t, rates{{"s", "a, b"}: 6000, {"s", "c"}: 2000}, before)

	for want, goal := range map[string]target{
		"| at least 2 | 3 | met |":           atLeast(2, "a, b", "c"),
		"| at least 4 | 3 | **missed** |":    atLeast(4, "a, b", "c"),
		"| at most 4 | 3 | met |":            {of: "a, b", to: "c", bound: 4, most: true},
		"| at most 700 | 800 | **missed** |": {of: "a, b", bound: 700, most: true, column: walColumn},
		"| at least 1 | 0.5 | **missed** |":  noSlower("c"),
	} {
		var out bytes.Buffer
		r.targets = []target{goal}
		printTargets(&out, []result{r}, rates{{"s", "c"}: 4000})
		require.Contains(t, out.String(), want)
	}
	var out bytes.Buffer
	r.targets = []target{noSlower("a, b")}
	printTargets(&out, []result{r}, nil)
	require.NotContains(t, out.String(), earlierRun, "there was none")
}

func TestBadFlagsAreRefused(t *testing.T) {
	for args, want := range map[string]string{"-only nothing": "drain", "-rounds 0": "-rounds", "-scale NaN": "-scale", "drain": "-only", "-before go.mod": "no rates"} {
		require.ErrorContains(t, run(t.Context(), strings.Fields(args), io.Discard, io.Discard), want)
	}
}

func TestAPayloadIs200Bytes(t *testing.T) {
	require.Len(t, payload(42), 200)
	require.Equal(t, 42, numberOf(payload(42)))
}
