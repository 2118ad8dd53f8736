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
var edgeParts = map[string][]string{"resolve": {"offload"}, "socket": {"sys", "freelist", "resolve"}, "stream": {"socket", "record"}}

// drills also serve the demo, so cmd imports them, and they import none of the product.
var drills = []string{"bench/drill", "bench/internal/child", "bench/internal/fleet", "bench/internal/load", "bench/internal/loopback", "bench/internal/puzzle", "bench/internal/stats"}

// requestPath holds the layers of the request path, under l7/internal. Each imports only the layers before
// it, and nothing of its own, so no step sees another's state. The steps are the last layer: any other
// package that imports pipeline is one.
var requestPath = [][]string{{"pipeline"}, {"h1upstream", "h2upstream"}, {"forward"}}

// layerOf returns 0 for a package below the request path, which knows nothing of requests in flight.
func layerOf(pkg string, imports map[string][]string) int {
	name, isInternal := strings.CutPrefix(pkg, "l7/internal/")
	if i := slices.IndexFunc(requestPath, func(layer []string) bool { return slices.Contains(layer, name) }); isInternal && i >= 0 {
		return i + 1
	}
	if isInternal && slices.Contains(imports[pkg], "l7/internal/pipeline") {
		return len(requestPath) + 1
	}
	return 0
}

func mayImport(from, to string, imports map[string][]string) bool {
	fromRoom, _, _ := strings.Cut(from, "/")
	toRoom, _, _ := strings.Cut(to, "/")
	switch {
	case slices.Contains(drills, from):
		return slices.Contains(drills, to)
	case strings.HasPrefix(from, "netedge/internal/") && toRoom == "netedge", from == "netedge/offload":
		return slices.Contains(edgeParts[path.Base(from)], path.Base(to))
	case fromRoom == "cmd" && to == "bench/drill":
		return true
	case strings.HasPrefix(from, "l7/internal/") && layerOf(to, imports) > 0:
		return layerOf(to, imports) < layerOf(from, imports)
	}
	return slices.Index(rooms, toRoom) <= slices.Index(rooms, fromRoom)
}

func TestImportOrder(t *testing.T) {
	files, imports := os.DirFS(repository), map[string][]string{}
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
					imports[path.Dir(name)] = append(imports[path.Dir(name)], to)
				}
			}
			return nil
		})
		if err != nil {
			t.Error(err)
		}
	}
	for from, all := range imports {
		for _, to := range all {
			if from != to && !mayImport(from, to, imports) {
				t.Errorf("%s must not import %s", from, to)
			}
		}
	}
	if len(imports) == 0 {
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
