package main

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"
)

// table prints Markdown a row at a time, so that a long run shows its figures as they come.
type table struct{ out io.Writer }

func newTable(out io.Writer, title, note string, columns ...string) table {
	fmt.Fprintf(out, "\n### %s\n\n", title)
	if note != "" {
		fmt.Fprintf(out, "%s\n\n", note)
	}
	t := table{out}
	t.row(columns...)
	fmt.Fprintf(out, "%s|\n", strings.Repeat("|---", len(columns)))
	return t
}

func (t table) row(cells ...string) { fmt.Fprintln(t.out, rowOf(cells)) }

// count rounds, and groups the thousands.
func count[T int | int64 | uint64 | float64](n T) string {
	text := strconv.FormatInt(int64(math.Round(float64(n))), 10)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func mebibytes(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }

func milliseconds(nanoseconds float64) string {
	if math.IsNaN(nanoseconds) {
		return "-"
	}
	return fmt.Sprintf("%.1f ms", nanoseconds/float64(time.Millisecond))
}
