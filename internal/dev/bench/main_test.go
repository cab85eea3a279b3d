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
	file, page := filepath.Join(docs, "chart.svg"), filepath.Join(docs, "benchmarks.md")
	require.NoError(t, os.WriteFile(page, []byte("before\n"+runBegins+"the last run\n"+runEnds+"after\n"), 0o600))
	require.NoError(t, run(t.Context(), []string{"-scale", "0.001", "-rounds", "1", "-chart", file, "-docs", docs}, &out, io.Discard))

	targets := 0
	for _, s := range scenarios(1) {
		require.Contains(t, out.String(), "### "+s.title)
		targets += len(s.targets)
	}
	require.Equal(t, targets, strings.Count(out.String(), "÷"))
	for _, file := range []string{file, filepath.Join(docs, "images", "benchmarks.svg"), filepath.Join(docs, "images", "held-snapshot.svg")} {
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
	require.Regexp(t, `(?s)^before\n.*### Targets.*### Bulk enqueue.*after\n$`, string(recorded))
	require.NotContains(t, string(recorded), "the last run")
}

func TestATargetBoundsARateFromBelowAndATimeFromAbove(t *testing.T) {
	for u, want := range map[unit]string{perSecond: "| at least 2 | 3.00 | met |", milliseconds: "| at most 2 | 3.00 | **missed** |"} {
		var out bytes.Buffer
		printTargets(&out, []result{{
			scenario: scenario{unit: u, contenders: []contender{{name: "a"}, {name: "b"}}, targets: []target{{"a", "b", 2}}},
			samples:  [][]sample{{{value: 90}, {value: 1}, {value: 6}}, {{value: 2}, {value: 2}, {value: 2}}},
		}})
		require.Contains(t, out.String(), want)
	}
}

func TestBadFlagsAreRefused(t *testing.T) {
	for args, want := range map[string]string{"-only nothing": "drain", "-rounds 0": "-rounds", "-scale NaN": "-scale", "drain": "-only"} {
		require.ErrorContains(t, run(t.Context(), strings.Fields(args), io.Discard, io.Discard), want)
	}
}

func TestAPayloadIs200Bytes(t *testing.T) {
	require.Len(t, payload(42), 200)
	require.Equal(t, 42, numberOf(payload(42)))
}
