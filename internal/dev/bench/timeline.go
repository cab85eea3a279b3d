package main

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"math"
	"slices"
)

// timelinePoints is how many times a drain notes its progress. More would show single batches of 2,000 as spikes.
const timelinePoints = 10

// A point is the rate of delivery up to a moment of a drain, since the point before.
type point struct{ seconds, rate float64 }

// The timeline's measures, in pixels.
const (
	plotLeft, plotTop     = 70, 40
	plotWidth, plotHeight = 470, 260
)

// timeline draws the rate over time of each contender's median trial.
func timeline(r result) []byte {
	var (
		lines            [][]point
		longest, fastest float64
		body             bytes.Buffer
	)
	for _, samples := range r.samples {
		sorted := slices.SortedFunc(slices.Values(samples), func(a, b sample) int { return cmp.Compare(a.value, b.value) })
		line := sorted[(len(sorted)-1)/2].timeline
		for _, p := range line {
			longest, fastest = max(longest, p.seconds), max(fastest, p.rate)
		}
		lines = append(lines, line)
	}
	xStep, yStep := roundStep(longest), roundStep(fastest)
	longest, fastest = math.Ceil(longest/xStep)*xStep, math.Ceil(fastest/yStep)*yStep
	x := func(seconds float64) float64 { return plotLeft + seconds/longest*plotWidth }
	y := func(rate float64) float64 { return plotTop + plotHeight - rate/fastest*plotHeight }

	fmt.Fprintf(&body, `<text x="12" y="22"><tspan font-weight="bold">%s</tspan> (messages a second)</text>`+"\n", html.EscapeString(r.title))
	for rate := 0.0; rate < fastest+yStep/2; rate += yStep {
		fmt.Fprintf(&body, `<path d="M%d %.1fh%d" stroke="#e3e6e9"/><text x="%d" y="%.1f" text-anchor="end">%s</text>`+"\n",
			plotLeft, y(rate), plotWidth, plotLeft-8, y(rate)+4, figure(rate))
	}
	for seconds := 0.0; seconds < longest+xStep/2; seconds += xStep {
		fmt.Fprintf(&body, `<text x="%.1f" y="%d" text-anchor="middle">%s s</text>`+"\n", x(seconds), plotTop+plotHeight+20, figure(seconds))
	}
	colours := []string{"#8db8e3", "#1b6ec2", "#0b3c6e", "#d95f02", "#1b9e77", "#6c757d"}
	for i, line := range lines {
		colour := colours[i%len(colours)]
		fmt.Fprintf(&body, `<polyline fill="none" stroke="%s" stroke-width="2" points="`, colour)
		for _, p := range line {
			fmt.Fprintf(&body, "%.1f,%.1f ", x(p.seconds), y(p.rate))
		}
		left, top := plotLeft+plotWidth+20, plotTop+i*rowHeight
		fmt.Fprintf(&body, `"/><rect x="%d" y="%d" width="14" height="4" fill="%s"/><text x="%d" y="%d">%s</text>`+"\n",
			left, top+4, colour, left+20, top+10, html.EscapeString(r.contenders[i].name))
	}
	return svg("The rate of delivery over time, behind a held snapshot", plotTop+plotHeight+36, &body)
}

// roundStep returns 1, 2 or 5 times a power of ten that divides an axis into at most six parts.
func roundStep(length float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(length/6)))
	for _, times := range []float64{1, 2, 5} {
		if length/(times*power) <= 6 {
			return times * power
		}
	}
	return 10 * power
}
