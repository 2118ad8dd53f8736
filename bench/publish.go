package main

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// marked matches a table's place in the manual. Its groups are the title and what stands between the markers.
var marked = regexp.MustCompile(`(?ms)^<!-- bench: ([^\n]*?) -->$(.*?)^<!-- /bench -->`)

// figures is a Markdown table, read back.
type figures struct {
	note  string
	lines []string // the heading, the rule under it, and the rows
}

// readFigures takes the last line before the table as its note, and skips any other text.
func readFigures(text string) (f figures) {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "|") {
			f.lines = append(f.lines, line)
		} else if line != "" && f.lines == nil {
			f.note = line
		}
	}
	return f
}

func cellsOf(row string) []string { return strings.Split(strings.Trim(row, "| "), " | ") }

func rowOf(cells []string) string { return "| " + strings.Join(cells, " | ") + " |" }

// key is a row's cells up to the column Proxy, or its first cell if there is no such column.
func (f figures) key(row string) string {
	cells, last := cellsOf(row), max(0, slices.Index(cellsOf(f.lines[0]), "Proxy"))
	return strings.Join(cells[:min(last+1, len(cells))], " | ")
}

// narrow keeps the cells of a row under the wanted columns. It fails unless f has them all, in that order.
func (f figures) narrow(row string, wanted []string) (_ string, ok bool) {
	var kept []string
	columns, cells := cellsOf(f.lines[0]), cellsOf(row)
	for i := range min(len(columns), len(cells)) {
		if len(kept) < len(wanted) && columns[i] == wanted[len(kept)] {
			kept = append(kept, cells[i])
		}
	}
	return rowOf(kept), len(kept) == len(wanted)
}

// update returns fresh under the columns of f, and those rows of f whose keys fresh lacks.
// If f has a column that fresh lacks, none of f can stay.
func (f figures) update(fresh figures) figures {
	if len(f.lines) < 2 {
		return fresh
	}
	if strings.Contains(f.lines[0], "| seawall: ") || strings.Contains(f.lines[0], "| seawall, ") {
		return f.spread(fresh)
	}
	rows := slices.Clone(f.lines[2:])
	replaced := make([]bool, len(rows))
	for _, row := range fresh.lines[2:] {
		row, ok := fresh.narrow(row, cellsOf(f.lines[0]))
		if !ok {
			return fresh
		}
		i := 0
		for i < len(rows) && (replaced[i] || f.key(rows[i]) != f.key(row)) {
			i++
		}
		if i == len(rows) {
			rows, replaced = append(rows, ""), append(replaced, false)
		}
		rows[i], replaced[i] = row, true
	}
	return figures{fresh.note, slices.Concat(f.lines[:2], rows)}
}

// spread is update for a table with the proxies side by side, under headings such as "seawall: p99".
func (f figures) spread(fresh figures) figures {
	lines, wanted, columns := slices.Clone(f.lines), cellsOf(f.lines[0]), cellsOf(fresh.lines[0])
	for _, row := range fresh.lines[2:] {
		cells, merged := cellsOf(row), slices.Repeat([]string{"-"}, len(wanted))
		at := slices.IndexFunc(lines, func(line string) bool { return f.key(line) == cells[0] })
		if at < 0 {
			at, lines = len(lines), append(lines, cells[0])
		}
		copy(merged, cellsOf(lines[at]))
		for i := 2; i < min(len(cells), len(columns)); i++ {
			if to := slices.Index(wanted, cells[1]+": "+columns[i]); to >= 0 {
				merged[to] = cells[i]
			}
		}
		lines[at] = rowOf(merged)
	}
	return figures{fresh.note, lines}
}

// publish puts the tables in a run's output between their markers, in the Markdown files under dir.
// It names those that have no marker on warnings.
func publish(output, dir string, warnings io.Writer) error {
	tables := map[string][]figures{}
	for _, part := range strings.Split("\n"+output, "\n### ")[1:] {
		title, rest, _ := strings.Cut(part, "\n")
		if f := readFigures(rest); len(f.lines) > 2 {
			tables[title] = append(tables[title], f)
		}
	}
	if len(tables) == 0 {
		return fmt.Errorf("there is no table to write to %s", dir)
	}
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".md" {
			return err
		}
		return updatePage(path, tables)
	})
	for title := range tables {
		fmt.Fprintf(warnings, "bench: no page in %s has the marker <!-- bench: %s -->\n", dir, title)
	}
	return err
}

// updatePage removes from tables those that it has written.
func updatePage(path string, tables map[string][]figures) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if strings.Count("\n"+string(page), "\n<!-- bench: ") != len(marked.FindAll(page, -1)) {
		return fmt.Errorf("%s: each <!-- bench: TITLE --> needs a line <!-- /bench --> after it", path)
	}
	updated := marked.ReplaceAllStringFunc(string(page), func(place string) string {
		match := marked.FindStringSubmatch(place)
		title, f := match[1], readFigures(match[2])
		if tables[title] == nil {
			return place
		}
		for _, fresh := range tables[title] {
			f = f.update(fresh)
		}
		delete(tables, title)
		return fmt.Sprintf("<!-- bench: %s -->\n%s\n\n<!-- /bench -->", title, strings.TrimSpace(f.note+"\n\n"+strings.Join(f.lines, "\n")))
	})
	if updated == string(page) {
		return nil
	}
	return os.WriteFile(path, []byte(updated), 0o644)
}
