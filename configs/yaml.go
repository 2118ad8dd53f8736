package configs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	yamlparser "github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

const (
	// mostNodes bounds a document with its aliases written out.
	mostNodes = 1 << 20
	// deepestNesting bounds brackets, on which the parser's time and memory grow with the square.
	deepestNesting = 64
)

type kind uint8

const (
	nothing kind = iota
	// A word is a scalar that is text in any case; a bare one may also be read as a number or boolean.
	word
	bareWord
	sequence
	mapping
)

// node is a piece of YAML with its aliases resolved. Scalars stay as they were typed, so that the
// parsers of the flags read them.
type node struct {
	kind   kind
	line   int
	scalar string
	// typed is the scalar as it was written, if it names a variable. Messages show this, as the value may be a secret.
	typed    string
	children []child
	// size counts the nodes from here down.
	size int
}

// child is an item of a sequence, or of a mapping if it has a key.
type child struct {
	key  string
	line int
	*node
	// origin is its place in another file than its parent's.
	origin *entry
}

// parseYAML reads one document. An error starts with the line's number.
func parseYAML(content string) (*node, error) {
	if err := checkNesting(content); err != nil {
		return nil, err
	}
	content = mendPastedSpaces(content)
	file, err := yamlparser.ParseBytes([]byte(content), 0)
	if err != nil {
		return nil, syntaxError(err, content)
	}
	root := &node{line: 1}
	for _, document := range file.Docs {
		if document.Body == nil || document.Body.Type() == ast.DirectiveType {
			continue
		}
		next, err := anchors{}.convert(document.Body)
		switch {
		case err != nil:
			return nil, err
		case root.kind == nothing:
			root = next
		case next.kind != nothing:
			return nil, fmt.Errorf("%d: a second document; remove the --- before it", next.line)
		}
	}
	return root, nil
}

func checkNesting(content string) error {
	line, depth := 1, 0
	for _, c := range content {
		switch c {
		case '\n':
			line++
		case '[', '{':
			depth++
		case ']', '}':
			depth = max(0, depth-1)
		}
		if depth > deepestNesting {
			return fmt.Errorf("%d: more than %d brackets are open", line, deepestNesting)
		}
	}
	return nil
}

func syntaxError(err error, content string) error {
	var problem yaml.Error
	if !errors.As(err, &problem) || problem.GetToken() == nil {
		return fmt.Errorf("1: not YAML: %w", err)
	}
	line, hint := problem.GetToken().Position.Line, ""
	if lines := strings.Split(content, "\n"); line >= 1 && line <= len(lines) {
		switch typed := lines[line-1]; {
		case strings.HasPrefix(strings.TrimLeft(typed, " "), "\t"):
			hint = "; indent with spaces, not tabs"
		case strings.ContainsAny(typed, "*@") || strings.Contains(typed, "]:"):
			hint = "; put a value that starts with *, @ or [ in quotes"
		case strings.Contains(problem.GetMessage(), "not allowed in this context"):
			hint = "; check that the line is indented like its neighbours, and that a value with a colon and a space is in quotes"
		}
	}
	return fmt.Errorf("%d: not YAML: %s%s", line, problem.GetMessage(), hint)
}

// anchors holds the nodes that aliases may refer to. One is added only when it is whole, so there are no cycles.
type anchors map[string]*node

func (a anchors) convert(source ast.Node) (*node, error) {
	if source == nil || source.GetToken() == nil {
		return &node{}, nil
	}
	n := &node{line: source.GetToken().Position.Line, size: 1}
	switch source := source.(type) {
	case *ast.NullNode, *ast.CommentGroupNode:
	case *ast.StringNode:
		n.kind, n.scalar = word, source.Value
		if source.Token.Type == token.StringType && strings.IndexAny(n.scalar, "“”‘’„") == 0 {
			return nil, fmt.Errorf("%d: typographic quotes; write plain ones", n.line)
		}
	case *ast.LiteralNode:
		n.kind, n.scalar = word, source.Value.Value
	case *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.InfinityNode, *ast.NanNode:
		n.kind, n.scalar = bareWord, source.GetToken().Value
	case *ast.AnchorNode:
		anchored, err := a.convert(source.Value)
		a[source.Name.GetToken().Value] = anchored
		return anchored, err
	case *ast.AliasNode:
		name := source.Value.GetToken().Value
		if a[name] == nil {
			return nil, fmt.Errorf("%d: *%s is an alias with no anchor; put a pattern that starts with * in quotes", n.line, excerpt(name))
		}
		return a[name], nil
	case *ast.SequenceNode:
		n.kind = sequence
		for _, item := range source.Values {
			if err := a.add(n, "", 0, item); err != nil {
				return nil, err
			}
		}
	case *ast.MappingNode:
		return a.convertMapping(n, source.Values)
	case *ast.MappingValueNode:
		return a.convertMapping(n, []*ast.MappingValueNode{source})
	default:
		return nil, fmt.Errorf("%d: YAML's tags and complex keys are not supported; put a value that starts with ! or ? in quotes", n.line)
	}
	// The parser puts this in the place of a byte of another encoding.
	if strings.ContainsRune(n.scalar, utf8.RuneError) {
		return nil, fmt.Errorf("%d: a character is not UTF-8; save the file as UTF-8", n.line)
	}
	return n, nil
}

func (a anchors) add(parent *node, key string, line int, source ast.Node) error {
	value, err := a.convert(source)
	if err != nil {
		return err
	}
	return parent.adopt(child{key: key, line: cmp.Or(line, value.line), node: value})
}

func (n *node) adopt(c child) error {
	n.children = append(n.children, c)
	n.size += c.size
	if n.size > mostNodes {
		return fmt.Errorf("%d: more than %d values, with aliases written out", c.line, mostNodes)
	}
	return nil
}

func (a anchors) convertMapping(n *node, pairs []*ast.MappingValueNode) (*node, error) {
	n.kind = mapping
	merged := &node{}
	for _, pair := range pairs {
		if pair.Key.IsMergeKey() {
			if err := a.add(merged, "", 0, pair.Value); err != nil {
				return nil, err
			}
			continue
		}
		key, err := a.convert(pair.Key)
		if err != nil {
			return nil, err
		}
		if key.kind != word && key.kind != bareWord {
			return nil, fmt.Errorf("%d: want a name before the colon", key.line)
		}
		if err := a.add(n, key.scalar, key.line, pair.Value); err != nil {
			return nil, err
		}
	}
	return n, n.merge(merged.children)
}

// merge adds the keys under << that the mapping lacks.
func (n *node) merge(sources []child) error {
	for _, source := range sources {
		switch source.kind {
		case sequence:
			if err := n.merge(source.children); err != nil {
				return err
			}
		case mapping:
			for _, c := range source.children {
				if slices.ContainsFunc(n.children, func(own child) bool { return own.key == c.key }) {
					continue
				}
				if err := n.adopt(c); err != nil {
					return err
				}
			}
		default:
			return fmt.Errorf("%d: << takes an alias of keys and values", n.line)
		}
	}
	return nil
}
