package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A sample is what one trial measured. Only value is always set.
type sample struct {
	value float64 // in the scenario's unit
	cpu   float64 // µs for each message
	p50   float64 // ms
	heap  float64 // MiB
	wal   float64 // bytes for each message
}

// A column is shown if a scenario measures it.
type column struct {
	title string
	of    func(sample) float64
}

var (
	p50Column = column{"p50 ms", func(s sample) float64 { return s.p50 }}
	walColumn = column{"WAL bytes a message", func(s sample) float64 { return s.wal }}
	columns   = []column{
		{"CPU µs a message", func(s sample) float64 { return s.cpu }},
		{"peak live heap MiB", func(s sample) float64 { return s.heap }},
		p50Column, walColumn,
	}
)

func valueOf(s sample) float64 { return s.value }

type unit string

const (
	perSecond    unit = "/s"
	milliseconds unit = " ms"
)

func (u unit) format(value float64) string { return figure(value) + string(u) }

// figure keeps three digits, since the rest are noise.
func figure(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64) // It parses its own form.
	if rounded < 1000 {
		return strconv.FormatFloat(rounded, 'f', -1, 64)
	}
	return grouped(int(rounded))
}

func grouped(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}

// quantile goes by nearest rank.
func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return sorted[max(0, int(math.Ceil(q*float64(len(sorted))))-1)]
}

type result struct {
	scenario
	samples [][]sample // by contender, then round
	load    string
}

func (r result) quantile(contender int, of func(sample) float64, q float64) float64 {
	var values []float64
	for _, s := range r.samples[contender] {
		values = append(values, of(s))
	}
	return quantile(values, q)
}

func (r result) median(contender int) float64 { return r.quantile(contender, valueOf, 0.5) }

func printRow(out io.Writer, cells ...string) {
	fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | "))
}

func printHead(out io.Writer, cells ...string) {
	printRow(out, cells...)
	fmt.Fprintln(out, "|"+strings.Repeat("---|", len(cells)))
}

func (r result) print(out io.Writer) {
	extras := slices.DeleteFunc(slices.Clone(columns), func(c column) bool { return c.of(r.samples[0][0]) == 0 })
	head := []string{"", "messages", "trials", "median", "range", "ratio to the first"}
	for _, c := range extras {
		head = append(head, c.title)
	}
	fmt.Fprintf(out, "\n### %s\n\nScenario: `%s`. Load average at its end: %s.\n\n", r.title, r.name, r.load)
	printHead(out, head...)
	for i, c := range r.contenders {
		cells := []string{
			c.name, grouped(c.messages), strconv.Itoa(len(r.samples[i])), r.unit.format(r.median(i)),
			figure(r.quantile(i, valueOf, 0)) + " to " + figure(r.quantile(i, valueOf, 1)),
			fmt.Sprintf("%.2f", r.median(i)/r.median(0)),
		}
		for _, extra := range extras {
			cells = append(cells, figure(r.quantile(i, extra.of, 0.5)))
		}
		printRow(out, cells...)
	}
}
