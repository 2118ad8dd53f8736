package main

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

const repository = "../.."

// rooms are the top-level packages. Each imports only itself and those before it.
var rooms = []string{"shm", "counters", "netedge", "l7", "configs", "cmd", "bench"}

// edgeParts lists what each part of netedge may import of it. The rest, such as account, import nothing of netedge.
var edgeParts = map[string][]string{"resolve": {"offload"}, "socket": {"sys", "freelist", "resolve"}, "stream": {"socket"}}

// drills also serve the demo, so cmd imports them, and they import none of the product.
var drills = []string{"bench/drill", "bench/internal/child", "bench/internal/fleet", "bench/internal/loopback", "bench/internal/puzzle"}

func mayImport(from, to string) bool {
	fromRoom, _, _ := strings.Cut(from, "/")
	toRoom, _, _ := strings.Cut(to, "/")
	switch {
	case slices.Contains(drills, from):
		return slices.Contains(drills, to)
	case strings.HasPrefix(from, "netedge/internal/") && toRoom == "netedge", from == "netedge/offload":
		return slices.Contains(edgeParts[path.Base(from)], path.Base(to))
	case fromRoom == "cmd" && to == "bench/drill":
		return true
	}
	return slices.Index(rooms, toRoom) <= slices.Index(rooms, fromRoom)
}

func TestImportOrder(t *testing.T) {
	files, checked := os.DirFS(repository), 0
	for _, room := range rooms {
		err := fs.WalkDir(files, room, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || path.Ext(name) != ".go" {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), name, must(fs.ReadFile(files, name)), parser.ImportsOnly)
			if err != nil {
				return err
			}
			for _, spec := range file.Imports {
				imported := strings.Trim(spec.Path.Value, `"`)
				if imported == "C" {
					t.Errorf("%s uses cgo", name)
				}
				if to, isOurs := strings.CutPrefix(imported, "seawall/"); isOurs {
					if checked++; !mayImport(path.Dir(name), to) {
						t.Errorf("%s must not import %s", name, imported)
					}
				}
			}
			return nil
		})
		if err != nil {
			t.Error(err)
		}
	}
	if checked == 0 {
		t.Error("found no imports to check")
	}
}

func TestTopLevel(t *testing.T) {
	// make builds into bin, and a plain go build into seawall; git ignores both.
	allowed := append([]string{"docs", "README.md", "go.mod", "go.sum", "Makefile", "bin", "seawall"}, rooms...)
	for _, entry := range must(os.ReadDir(repository)) {
		if name := entry.Name(); !strings.HasPrefix(name, ".") && !slices.Contains(allowed, name) {
			t.Errorf("%s does not belong at the top level", name)
		}
	}
}
