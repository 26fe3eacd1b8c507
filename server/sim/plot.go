package sim

import (
	"bufio"
	"fmt"
	"html"
	"io"
	"math"
	"time"

	"github.com/quorate/quorate/config/units"
)

// The plot's geometry, in pixels.
const (
	plotLeft, plotWidth, panelHeight = 70.0, 860.0, 200.0
	panelGap, legendRow              = 60.0, 20.0
)

// colours can be told apart with any common kind of colour blindness.
var colours = []string{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"}

// Series is a Result and what to call it.
type Series struct {
	Name string
	*Result
}

// plot is an SVG picture under way. Its writer keeps the first error.
type plot struct {
	*bufio.Writer
	series []Series
	length time.Duration // of the longest series
}

// Plot draws, as SVG, the use of the machine and the length of the queue over time.
func Plot(out io.Writer, series []Series) error {
	p := plot{Writer: bufio.NewWriter(out), series: series}
	longestQueue := 1.0
	for _, s := range series {
		p.length = max(p.length, s.Length)
		for _, point := range s.Points {
			longestQueue = max(longestQueue, point.Queued)
		}
	}
	top := legendRow*float64(len(series)) + 50
	width, height := plotLeft+plotWidth+30, top+2*(panelHeight+panelGap)
	fmt.Fprintf(p, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %g %g" font-family="sans-serif" font-size="12">`+"\n", width, height)
	fmt.Fprintf(p, `<rect width="%g" height="%g" fill="white"/>`+"\n", width, height)
	for i, s := range series {
		y := legendRow * float64(i+1)
		fmt.Fprintf(p, `<path d="M%g %gh20" stroke="%s" stroke-width="3"/>`+"\n", plotLeft, y-4, colours[i%len(colours)])
		p.text(plotLeft+28, y, "start", fmt.Sprintf("%s: mean bounded slowdown %.2f, mean wait %s",
			s.Name, s.MeanBoundedSlowdown(), units.FormatDuration(s.MeanWait().Round(time.Second))))
	}
	p.panel(top, "CPUs in use, percent", 100, func(point Point) float64 { return 100 * point.Utilization })
	p.panel(top+panelHeight+panelGap, "Jobs waiting", longestQueue, func(point Point) float64 { return point.Queued })
	fmt.Fprintln(p, "</svg>")
	return p.Flush()
}

func (p *plot) text(x, y float64, anchor, text string) {
	fmt.Fprintf(p, `<text x="%.1f" y="%.1f" text-anchor="%s">%s</text>`+"\n", x, y, anchor, html.EscapeString(text))
}

func (p *plot) panel(top float64, title string, highest float64, value func(Point) float64) {
	bottom, step := top+panelHeight, roundStep(highest/5)
	highest = step * math.Ceil(highest/step)
	p.text(plotLeft, top-10, "start", title)
	for i := 0.0; i*step <= highest; i++ {
		y := bottom - panelHeight*i*step/highest
		fmt.Fprintf(p, `<path d="M%g %.1fh%g" stroke="#ddd"/>`+"\n", plotLeft, y, plotWidth)
		p.text(plotLeft-6, y+4, "end", fmt.Sprintf("%.0f", i*step))
	}
	p.timeAxis(bottom)
	for i, s := range p.series {
		fmt.Fprintf(p, `<polyline fill="none" stroke="%s" stroke-opacity="0.8" points="`, colours[i%len(colours)])
		width := plotWidth * float64(s.Length) / float64(p.length) / float64(len(s.Points))
		for j, point := range s.Points {
			fmt.Fprintf(p, "%.1f,%.1f ", plotLeft+width*(float64(j)+0.5), bottom-panelHeight*value(point)/highest)
		}
		fmt.Fprintln(p, `"/>`)
	}
}

func (p *plot) timeAxis(y float64) {
	unit, name := time.Second, "seconds"
	switch {
	case p.length > 72*time.Hour:
		unit, name = 24*time.Hour, "days"
	case p.length > 3*time.Hour:
		unit, name = time.Hour, "hours"
	case p.length > 3*time.Minute:
		unit, name = time.Minute, "minutes"
	}
	length := float64(p.length) / float64(unit)
	for at, step := 0.0, roundStep(length/10); at <= length; at += step {
		p.text(plotLeft+plotWidth*at/length, y+16, "middle", fmt.Sprintf("%.0f", at))
	}
	p.text(plotLeft+plotWidth, y+32, "end", name+" since the first submission")
}

// roundStep returns the first of 1, 2, 5, 10, 20 and so on that is at least this much.
func roundStep(least float64) float64 {
	for decade := 1.0; ; decade *= 10 {
		for _, step := range []float64{decade, 2 * decade, 5 * decade} {
			if step >= least {
				return step
			}
		}
	}
}
