package configs

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// entry is a node, and its place in the policy file.
type entry struct {
	*node
	file string
	line int
	// path is the keys that lead here, as in routes[3].max_body.
	path string
}

// where is just the path for an entry that stands for a flag.
func (e entry) where() string {
	if e.file == "" && e.line == 0 {
		return e.path
	}
	return strings.TrimSuffix(fmt.Sprintf("%s:%d: %s", e.file, e.line, e.path), ": ")
}

func (e entry) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", e.where(), fmt.Errorf(format, args...))
}

func (e entry) child(index int) entry {
	c := e.children[index]
	if c.origin != nil {
		return entry{c.node, c.origin.file, c.line, c.origin.path}
	}
	path := fmt.Sprintf("%s[%d]", e.path, index)
	if e.kind == mapping {
		path = strings.TrimPrefix(e.path+"."+excerpt(c.key), ".")
	}
	return entry{c.node, e.file, c.line, path}
}

// follow goes down the keys and indexes as far as the file has them.
func (e entry) follow(steps []string) entry {
	for _, step := range steps {
		index := slices.IndexFunc(e.children, func(c child) bool { return c.key == step })
		if index < 0 {
			index = slices.IndexFunc(e.children, func(c child) bool { return plainKey(c.key) == step })
		}
		if number, err := strconv.Atoi(step); e.kind == sequence && err == nil && number < len(e.children) {
			index = number
		}
		if index < 0 {
			break
		}
		e = e.child(index)
	}
	return e
}

// plainKey forgives a key's letter case, and dashes as in the flags.
func plainKey(key string) string { return strings.ReplaceAll(strings.ToLower(key), "-", "_") }

func (e entry) text() (text, error) {
	switch e.kind {
	case nothing:
		return text{}, e.errorf("the value is missing")
	case sequence, mapping:
		return text{}, e.errorf("want a single value, not a list or keys")
	}
	return text{value: e.scalar, typed: e.typed, where: e.where(), dir: filepath.Dir(e.file)}, nil
}

// texts reads one value or a list of them.
func (e entry) texts() ([]text, error) {
	texts := []text{}
	err := e.eachItem(func(item entry) error {
		t, err := item.text()
		texts = append(texts, t)
		return err
	})
	return texts, err
}

// eachItem visits the items of a list. A single value stands for a list of one.
func (e entry) eachItem(visit decoder) error {
	if e.kind != sequence && e.kind != nothing {
		return visit(e)
	}
	for i := range e.children {
		if err := visit(e.child(i)); err != nil {
			return err
		}
	}
	return nil
}

// eachPair visits a mapping whose keys are the operator's own names.
func (e entry) eachPair(visit func(key string, value entry) error) error {
	if e.kind != mapping && e.kind != nothing {
		return e.errorf("want keys and values, as in `name: value`, with a space after the colon")
	}
	for i, c := range e.children {
		if err := visit(c.key, e.child(i)); err != nil {
			return err
		}
	}
	return nil
}

// decoder reads an entry into the field that it is bound to.
type decoder func(entry) error

// fields are the keys that a mapping may have.
type fields map[string]decoder

func (f fields) decode(e entry) error {
	seen := map[string]int{}
	return e.eachPair(func(key string, value entry) error {
		name := plainKey(key)
		if f[name] == nil {
			return value.errorf("unknown key%s", didYouMean(name, slices.Sorted(maps.Keys(f))))
		}
		if line, isRepeated := seen[name]; isRepeated {
			return value.errorf("already set on line %d", line)
		}
		seen[name] = value.line
		return f[name](value)
	})
}

func didYouMean(name string, known []string) string {
	const mostListed = 24
	if len(known) == 0 {
		return ""
	}
	advice := fmt.Sprintf("; did you mean %s?", suggestion(name, known))
	if _, isClose := nearest(name, known); !isClose && len(known) > 1 && len(known) <= mostListed {
		advice += " Want " + alternatives(known)
	}
	return advice
}

// key returns the value under a key that the mapping has.
func (e entry) key(name string) entry { return e.follow([]string{name}) }

// optional is key, with nothing for a key that is missing.
func (e entry) optional(name string) entry {
	if e.has(name) {
		return e.key(name)
	}
	return entry{node: &node{}}
}

// has reports whether a mapping has the key.
func (e entry) has(key string) bool {
	return slices.ContainsFunc(e.children, func(c child) bool { return plainKey(c.key) == key })
}

// require is decode for a mapping that must have these keys.
func (f fields) require(e entry, keys ...string) error {
	if err := f.decode(e); err != nil {
		return err
	}
	for _, key := range keys {
		if !e.has(key) {
			return e.errorf("%s is missing", key)
		}
	}
	return nil
}

// textsFor reads the value of a setting.
func (e entry) textsFor(s *setting) ([]text, error) {
	if s.is(repeatable) {
		return e.texts()
	}
	t, err := e.text()
	return []text{t}, err
}

func (s *setting) decode(e entry) error {
	texts, err := e.textsFor(s)
	if err != nil {
		return err
	}
	return s.store(texts)
}

func single(into store) decoder  { return (&setting{store: into}).decode }
func several(into store) decoder { return (&setting{store: into, traits: repeatable}).decode }

func scalar[T any](field *T, p parser[T]) decoder { return single(one(field, p)) }

// words reads one text or a list. An empty list is refused, since it would read as "any".
func words(field *[]string) decoder {
	return func(e entry) error {
		err := several(list(field, parseText))(e)
		if err == nil && len(*field) == 0 {
			return e.errorf("the value is missing")
		}
		return err
	}
}

// byName reads a mapping from names to values of one kind.
func byName[T any](field *map[string]T, decode func(*T) decoder) decoder {
	return func(e entry) error {
		return e.eachPair(func(name string, value entry) error {
			var item T
			if err := decode(&item)(value); err != nil {
				return err
			}
			if *field == nil {
				*field = map[string]T{}
			}
			(*field)[name] = item
			return nil
		})
	}
}

// choice reads one of the names as its value.
func choice[T any](values map[string]T) parser[T] {
	return func(s string) (T, error) {
		if off, found := values["off"]; found && isOff(s) {
			return off, nil
		}
		name, err := oneOf(slices.Sorted(maps.Keys(values))...)(plainKey(s))
		return values[name], err
	}
}

// appendJSON keeps the order of the keys.
func (n *node) appendJSON(out []byte) []byte {
	switch n.kind {
	case nothing:
		return append(out, "null"...)
	case bareWord:
		if literal := strings.ToLower(n.scalar); json.Valid([]byte(literal)) {
			return append(out, literal...)
		}
		fallthrough
	case word:
		quoted, _ := json.Marshal(n.scalar) // a string always can be
		return append(out, quoted...)
	}
	brackets := "[]"
	if n.kind == mapping {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	for i, c := range n.children {
		if i > 0 {
			out = append(out, ',')
		}
		if n.kind == mapping {
			out = append((&node{kind: word, scalar: c.key}).appendJSON(out), ':')
		}
		out = c.appendJSON(out)
	}
	return append(out, brackets[1])
}
