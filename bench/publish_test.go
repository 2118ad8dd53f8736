package main

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// printed is a table as a section prints it. Cells are separated by commas.
func printed(title, note, columns string, rows ...string) string {
	var out strings.Builder
	t := newTable(&out, title, note, strings.Split(columns, ",")...)
	for _, row := range rows {
		t.row(strings.Split(row, ",")...)
	}
	return out.String()
}

// placed is the same table in a page.
func placed(title, note, columns string, rows ...string) string {
	_, body, _ := strings.Cut(printed(title, note, columns, rows...), "\n\n")
	return "<!-- bench: " + title + " -->\n" + body + "\n<!-- /bench -->\n"
}

// published returns a page after output has been written to it.
func published(t *testing.T, page, output string, warnings io.Writer) (string, error) {
	t.Helper()
	dir := t.TempDir()
	path := filepath.Join(dir, "internals", "page.md")
	if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(page), 0o600); err != nil {
		t.Fatal(err)
	}
	failure := publish(output, dir, warnings)
	after, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(after), failure
}

func TestPublishUpdatesOnlyWhatWasMeasured(t *testing.T) {
	const columns = "Work,Proxy,Rate"
	speed := func(note string, rows ...string) string { return placed("Speed", note, columns, rows...) }
	keys := placed("Keys", "", "Keys,Time", "1,2s")
	for name, c := range map[string]struct{ page, output, want string }{
		"empty markers": {"<!-- bench: Speed -->\n<!-- /bench -->\n", printed("Speed", "New.", columns, "get,a,1"), speed("New.", "get,a,1")},
		"a partial run": {
			"Before.\n" + speed("Old.", "get,a,1", "get,b,2", "post,a,3") + "Between.\n" + keys,
			printed("Speed", "New.", columns, "tls,a,5", "get,b,4"),
			"Before.\n" + speed("New.", "get,a,1", "get,b,4", "post,a,3", "tls,a,5") + "Between.\n" + keys,
		},
		"two saved runs, with lines of progress": {
			speed("", "get,a,1"),
			"get 1/1:  a 2\n" + printed("Speed", "", columns, "get,a,2", "post,a,3") + "post 1/1:  a 4\n" + printed("Speed", "", columns, "post,a,4"),
			speed("", "get,a,2", "post,a,4"),
		},
		"rows that share a key": {
			placed("Keys", "", "Keys,Time", "1,1s", "2,2s", "1,3s"), printed("Keys", "", "Keys,Time", "1,4s", "1,5s"),
			placed("Keys", "", "Keys,Time", "1,4s", "2,2s", "1,5s"),
		},
		"proxies side by side": {
			placed("Speed", "", "Work,seawall: Rate,b: Rate", "get,1,2", "post,3,4"), printed("Speed", "", columns, "get,b,5", "get,c,6", "tls,seawall,7"),
			placed("Speed", "", "Work,seawall: Rate,b: Rate", "get,1,5", "post,3,4", "tls,7,-"),
		},
		"fewer columns": {
			placed("Speed", "", "Work,Rate", "get,1", "post,2"), printed("Speed", "", columns+",p99", "get,a,3,9 ms"),
			placed("Speed", "", "Work,Rate", "get,3", "post,2"),
		},
		"other columns":    {placed("Speed", "", "Work,Proxy,Time", "post,a,1s"), printed("Speed", "", columns, "get,a,1"), speed("", "get,a,1")},
		"a failed section": {speed("Old.", "get,a,1") + keys, printed("Speed", "New.", columns) + printed("Keys", "", "Keys,Time", "1,2s"), speed("Old.", "get,a,1") + keys},
	} {
		if got, err := published(t, c.page, c.output, io.Discard); err != nil || got != c.want {
			t.Errorf("%s: error %v and\n%s\nwant\n%s", name, err, got, c.want)
		}
	}
}

func TestPublishSaysWhatItCannotWrite(t *testing.T) {
	keys, output := placed("Keys", "", "Keys,Time", "1,2s"), printed("Speed", "", "Work,Rate", "get,1")
	var warnings strings.Builder
	if got, err := published(t, keys, output, &warnings); err != nil || got != keys || !strings.Contains(warnings.String(), "<!-- bench: Speed -->") {
		t.Errorf("with no marker: error %v, warnings %q and\n%s", err, &warnings, got)
	}
	for page, output := range map[string]string{keys: "no table", "<!-- bench: Speed -->\nProse that must stay.\n" + keys: output} {
		if got, err := published(t, page, output, io.Discard); err == nil || got != page {
			t.Errorf("want an error and no change, got %v and\n%s", err, got)
		}
	}
}

func TestPartialRunsAddUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var page figures
		latest := map[string]string{}
		for run, keys := range rapid.SliceOfN(rapid.SliceOfDistinct(rapid.StringMatching("[ab],[xy]"), rapid.ID), 1, 5).Draw(t, "runs") {
			var rows []string
			for _, key := range keys {
				rows = append(rows, fmt.Sprint(key, ",", run))
				latest[key] = fmt.Sprintf("| %s | %d |", strings.ReplaceAll(key, ",", " | "), run)
			}
			page = page.update(readFigures(printed("Speed", "", "Work,Proxy,Rate", rows...)))
		}
		if got, want := slices.Sorted(slices.Values(page.lines[2:])), slices.Sorted(maps.Values(latest)); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func FuzzPublish(f *testing.F) {
	f.Add(placed("Speed", "Old.", "Work,Proxy,Rate", "get,a,1", "short"), printed("Speed", "New.", "Work,Proxy,Rate", "get,a,2"))
	f.Add(placed("Speed", "", "Work,seawall: Rate", "get,1", "short"), printed("Speed", "", "Work,Proxy,Rate", "get,seawall,2", "short"))
	f.Fuzz(func(t *testing.T, page, output string) {
		if got, _ := published(t, "Before.\n"+page+"\nAfter.", output, io.Discard); !strings.HasPrefix(got, "Before.\n") || !strings.HasSuffix(got, "\nAfter.") {
			t.Errorf("text outside the markers has changed:\n%s", got)
		}
	})
}
