package main

import (
	"bytes"
	"fmt"
	"html"
	"slices"
	"strings"
)

// The chart's measures, in pixels.
const (
	chartWidth = 820
	labelWidth = 280
	barWidth   = 440
	rowHeight  = 20
)

// chart draws the medians of each scenario that has a peer in it, on a scale of its own.
func chart(results []result) []byte {
	var body bytes.Buffer
	y := 0
	for _, r := range results {
		if r.index(nameOurs) < 0 {
			continue
		}
		better := "longer"
		if r.unit == milliseconds {
			better = "shorter"
		}
		y += rowHeight * 3 / 2
		fmt.Fprintf(&body, `<text x="12" y="%d"><tspan font-weight="bold">%s</tspan> (%s is better)</text>`+"\n",
			y, html.EscapeString(r.title), better)
		medians := make([]float64, len(r.contenders))
		for i := range medians {
			medians[i] = r.median(i)
		}
		for i, c := range r.contenders {
			y += rowHeight
			length := max(1, medians[i]/slices.Max(medians)*barWidth)
			fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-8, y, html.EscapeString(c.name))
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%.1f" height="14" fill="%s"/>`, labelWidth, y-12, length, colour(c.name))
			fmt.Fprintf(&body, `<text x="%.1f" y="%d">%s</text>`+"\n", labelWidth+length+6, y, r.unit.format(medians[i]))
		}
	}
	return svg("The outbox beside River, Watermill and hand-written SQL", y+rowHeight, &body)
}

func svg(title string, height int, body *bytes.Buffer) []byte {
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13">
<title>%[3]s</title>
<rect width="100%%" height="100%%" fill="white"/>
%[4]s</svg>
`, chartWidth, height, title, body)
}

func colour(name string) string {
	switch {
	case strings.HasPrefix(name, nameOurs):
		return "#1b6ec2"
	case name == nameFloor:
		return "#c9ced4"
	default:
		return "#6c757d"
	}
}
