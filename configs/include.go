package configs

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// mostIncluded bounds the files of one policy.
const mostIncluded = 20_000

// mergedKeys may stand in several files, whose items are then joined. Any other key may stand in only one.
var mergedKeys = map[string]kind{
	"sites": sequence, "routes": sequence, "rules": sequence, "listeners": sequence,
	"upstreams": mapping, "limits": mapping, "keys": mapping, "crawlers": mapping,
}

// included is what a policy file has brought in.
type included struct {
	patterns []text
	files    []content
}

// matches returns the files that a pattern names, in order. Hidden ones, which editors leave, are not among them.
func (t text) matches() (files []text, err error) {
	if !strings.ContainsAny(t.value, "*?[") {
		return []text{t}, nil
	}
	pattern := text{value: t.value, dir: strings.NewReplacer("*", `\*`, "?", `\?`, "[", `\[`).Replace(t.dir)}
	paths, err := filepath.Glob(pattern.path())
	if err != nil {
		return nil, t.wrong(fmt.Errorf("%w; want a file, or a pattern such as sites/*.yaml", err))
	}
	for _, path := range paths {
		if info, err := os.Stat(path); !strings.HasPrefix(filepath.Base(path), ".") && (err != nil || !info.IsDir()) {
			files = append(files, text{value: path, where: t.where})
		}
	}
	return files, nil
}

// sameAs reports whether the same files were read, with the same content.
func (in *included) sameAs(other *included) bool {
	return slices.EqualFunc(in.files, other.files, func(a, b content) bool { return a.path() == b.path() && bytes.Equal(a.data, b.data) })
}

// reader joins a policy file and those that it includes into one document.
type reader struct {
	host Host
	// lenient passes over what lacks a variable.
	lenient bool
	included
	root entry
	// seen holds the files by their identity, so that each is read once, whatever names it.
	seen map[fileID]bool
	// named holds the places of the items of merged mappings.
	named map[[2]string]entry
}

type fileID struct{ device, inode uint64 }

func (r *reader) read(file content) error {
	r.root, r.seen, r.named = entry{node: &node{kind: mapping}, file: file.value, line: 1}, map[fileID]bool{idOf(file.path()): true}, map[[2]string]entry{}
	document, err := r.parse(file, file.value)
	if err != nil {
		return err
	}
	if !document.has("include") {
		r.root = document
		return nil
	}
	return r.add(document)
}

func (r *reader) parse(file content, name string) (entry, error) {
	decoded, err := parseFile(file, decodeText)
	if err != nil {
		return entry{}, err
	}
	document, err := parseDocument(name, decoded)
	if err != nil {
		return entry{}, err
	}
	if r.lenient {
		document.expandWhatItCan(r.host)
		return document, nil
	}
	return document, document.expand(r.host)
}

// add takes a document's keys in their order, so that included routes stand where the include does.
func (r *reader) add(document entry) error {
	if document.kind == sequence || document.has("hosts") {
		return r.merge("sites", document)
	}
	return document.eachPair(func(key string, value entry) error {
		switch name := plainKey(key); {
		case name == "include":
			return r.include(value)
		case name == "version":
			return nil // parseDocument has checked it
		case mergedKeys[name] != nothing:
			return r.merge(name, value)
		case r.root.has(name):
			return value.errorf("already set in %s", r.root.key(name).place())
		}
		return r.root.adopt(value.asChild(key))
	})
}

func (r *reader) include(e entry) error {
	patterns, err := e.texts()
	if err != nil {
		return err
	}
	r.patterns = append(r.patterns, patterns...)
	for _, pattern := range patterns {
		files, err := pattern.matches()
		for i := 0; err == nil && i < len(files); i++ {
			err = r.includeFile(files[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) includeFile(name text) error {
	if len(r.files) == mostIncluded {
		return fmt.Errorf("%s: more than %d files are included", name.where, mostIncluded)
	}
	file, err := name.read()
	if err != nil || r.seen[idOf(name.path())] {
		return err
	}
	r.seen[idOf(name.path())], r.files = true, append(r.files, file)
	document, err := r.parse(file, name.path())
	if err != nil {
		return err
	}
	return r.add(document)
}

func (r *reader) merge(key string, e entry) error {
	if !r.root.has(key) {
		joined := e
		joined.node = &node{kind: mergedKeys[key]}
		r.root.children = append(r.root.children, joined.asChild(key))
	}
	joined := r.root.key(key)
	if joined.kind == sequence {
		return e.eachItem(func(item entry) error { return joined.adopt(item.asChild("")) })
	}
	return e.eachPair(func(name string, item entry) error {
		if first, isTaken := r.named[[2]string{key, name}]; isTaken {
			return item.errorf("already set in %s", first.place())
		}
		r.named[[2]string{key, name}] = item
		return joined.adopt(item.asChild(name))
	})
}

func (e entry) asChild(key string) child {
	return child{key: key, line: e.line, node: e.node, origin: &e}
}

func (e entry) place() string { return fmt.Sprintf("%s:%d", e.file, e.line) }
