package main

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	fencedCode   = regexp.MustCompile("(?s)```.*?```")
	markdownLink = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	headingLine  = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor  = regexp.MustCompile(`[^\pL\pN _-]`)
	namedPage    = regexp.MustCompile(`docs/[\w/-]+\.md(#[\w-]+)?`)
)

// filesUnder returns the text of each file under the given roots, by its path in the repository.
func filesUnder(t *testing.T, roots ...string) map[string]string {
	t.Helper()
	files, texts := os.DirFS(repository), map[string]string{}
	for _, root := range roots {
		err := fs.WalkDir(files, root, func(name string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			if entry.Type().IsRegular() {
				texts[name] = string(must(fs.ReadFile(files, name)))
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return texts
}

// linksOf returns where a page's links lead within the repository, as PATH or PATH#ANCHOR.
func linksOf(page, text string) []string {
	var targets []string
	for _, match := range markdownLink.FindAllStringSubmatch(fencedCode.ReplaceAllString(text, ""), -1) {
		switch target := match[1]; {
		case strings.HasPrefix(target, "#"):
			targets = append(targets, page+target)
		case !strings.Contains(target, "://"):
			targets = append(targets, path.Join(path.Dir(page), target))
		}
	}
	return targets
}

// resolves reports whether the target's file exists and has a heading with its anchor, as GitHub spells anchors.
func resolves(target string) bool {
	name, anchor, _ := strings.Cut(target, "#")
	text, err := os.ReadFile(path.Join(repository, name))
	if err != nil {
		return false
	}
	headings := headingLine.FindAllStringSubmatch(fencedCode.ReplaceAllString(string(text), ""), -1)
	return anchor == "" || slices.ContainsFunc(headings, func(heading []string) bool {
		return anchor == strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-")
	})
}

func TestManualLinksResolve(t *testing.T) {
	t.Parallel()
	checked := 0
	for page, text := range filesUnder(t, "README.md", "docs") {
		if path.Ext(page) != ".md" {
			continue
		}
		for _, target := range linksOf(page, text) {
			checked++
			if !resolves(target) {
				t.Errorf("%s links to %s, which does not exist", page, target)
			}
		}
	}
	if checked == 0 {
		t.Error("found no links to check")
	}
}

func TestManualPagesNamedInSourceExist(t *testing.T) {
	t.Parallel()
	for name, text := range filesUnder(t, append([]string{".ci", "Makefile"}, rooms...)...) {
		for _, target := range namedPage.FindAllString(text, -1) {
			if !resolves(target) {
				t.Errorf("%s names %s, which does not exist", name, target)
			}
		}
	}
}

func TestManualIndexListsEveryPage(t *testing.T) {
	t.Parallel()
	const index = "docs/README.md"
	pages := filesUnder(t, "docs")
	listed := linksOf(index, pages[index])
	for page := range pages {
		if path.Ext(page) == ".md" && page != index && !slices.Contains(listed, page) {
			t.Errorf("%s does not list %s", index, page)
		}
	}
}
