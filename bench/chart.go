package main

import (
	"fmt"
	"html"
	"io"
)

// bar is Seawall's ratio to the better peer in one row of the speed table.
type bar struct {
	title             string
	median, low, high float64
}

// drawChart writes SVG, in colours that can be read on a light page and on a dark one.
func drawChart(out io.Writer, bars []bar) {
	const left, width, top, step = 290.0, 420.0, 44, 24
	longest := 1.5
	for _, b := range bars {
		longest = max(longest, b.high)
	}
	x := func(ratio float64) float64 { return left + ratio/longest*width }
	bottom := top + step*len(bars)
	fmt.Fprintf(out, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 %d" width="760" font-family="sans-serif" font-size="13" fill="#768390">`+"\n", bottom+26)
	fmt.Fprintln(out, `<text x="8" y="20" font-weight="bold">Requests per CPU-second, over the better of nginx and HAProxy (median and quartiles)</text>`)
	for i, b := range bars {
		y, colour := top+step*i, "#2f81b7"
		if b.median < 1 {
			colour = "#c9702c"
		}
		fmt.Fprintf(out, `<text x="%.0f" y="%d" text-anchor="end">%s</text>`, left-8, y+13, html.EscapeString(b.title))
		fmt.Fprintf(out, `<rect x="%.0f" y="%d" width="%.1f" height="17" fill="%s"/>`, left, y, x(b.median)-left, colour)
		fmt.Fprintf(out, `<path d="M%.1f %dH%.1f" stroke="#9aa4ae" stroke-width="3"/>`, x(b.low), y+9, x(b.high))
		fmt.Fprintf(out, `<text x="%.1f" y="%d">%.2f</text>`+"\n", x(max(b.high, 1))+6, y+13, b.median)
	}
	fmt.Fprintf(out, `<path d="M%.1f %dV%d" stroke="#768390" stroke-dasharray="4 3"/>`, x(1), top-8, bottom)
	fmt.Fprintf(out, `<text x="%.1f" y="%d" text-anchor="middle">the better peer</text>`+"\n</svg>\n", x(1), bottom+16)
}
