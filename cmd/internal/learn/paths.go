package learn

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"

	"seawall/cmd/internal/accesslog"
)

const (
	// A folder with more names than maxNames holds items, and becomes folder/*. Other new paths beyond
	// these caps count under the nearest such pattern, or under no route.
	maxNames    = 64
	maxTopNames = 256
	maxNodes    = 2048
	maxDepth    = 6
	longestName = 32
)

var (
	readMethods  = []string{"GET"}
	writeMethods = []string{"POST", "PUT", "PATCH", "DELETE"}
	assetTypes   = []string{"css", "js", "mjs", "map", "png", "jpg", "jpeg", "gif", "webp", "avif", "svg", "ico", "woff", "woff2", "ttf", "otf"}
)

// node is a folder of fixed names. Its groups are the three forms that a pattern can tell apart, since *
// matches slashes too: /folder, /folder/* and /folder/*/name.
type node struct {
	path          string
	depth         int
	children      map[string]*node
	exact, any    *group
	endings       map[string]*group
	holdsItems    bool
	endsInAnyName bool
}

// paths sorts requests into groups.
type paths struct {
	reads, writes node
	assets        *group
	groups        []*group
	nodes         int
	lower         []byte
}

// find returns the request's group, or nil if only the top-level limits are to apply.
func (p *paths) find(e *accesslog.Entry) *group {
	var root *node
	switch string(e.Method) {
	case "GET", "HEAD":
		root = &p.reads
	case "POST", "PUT", "PATCH", "DELETE":
		root = &p.writes
	default:
		return nil
	}
	path := p.normalize(e.Target)
	if root == &p.reads && isAsset(path) {
		return p.assets
	}
	return p.walk(root, path, showsPathExists(e.Status))
}

// showsPathExists keeps what scanners guess from becoming routes.
func showsPathExists(status int) bool {
	return status >= 100 && status < 300 || status == 302 || status == 303 || status == 304 || status == 307 || status == 401 || status == 422
}

// normalize spells a path as the router does, without slashes at its ends. It keeps a broken escape, at which
// url.PathUnescape would give up.
func (p *paths) normalize(target []byte) []byte {
	if len(target) > 0 && target[0] != '/' {
		_, target, _ = bytes.Cut(target, []byte("://"))
		_, target, _ = bytes.Cut(target, []byte{'/'})
	}
	target, _, _ = bytes.Cut(target, []byte{'?'})
	path := p.lower[:0]
	for i := 0; i < len(target); i++ {
		c := target[i]
		if c == '%' && i+2 < len(target) {
			if value, err := strconv.ParseUint(string(target[i+1:i+3]), 16, 8); err == nil {
				c, i = byte(value), i+2
			}
		}
		if c-'A' <= 'Z'-'A' {
			c |= 0x20
		}
		if c != '/' || len(path) > 0 && path[len(path)-1] != '/' {
			path = append(path, c)
		}
	}
	p.lower = path
	return bytes.TrimSuffix(path, []byte{'/'})
}

func isAsset(path []byte) bool {
	const longest = len(".woff2")
	end := path[max(0, len(path)-longest):]
	dot := bytes.LastIndexByte(end, '.')
	return dot >= 0 && slices.ContainsFunc(assetTypes, func(extension string) bool { return extension == string(end[dot+1:]) })
}

// isName tells a fixed part of a path from an id, a token or a title.
func isName(segment []byte) bool {
	digits, hyphens := 0, 0
	for _, c := range segment {
		switch {
		case c-'0' <= 9:
			digits++
		case c == '-':
			hyphens++
		case c-'a' > 'z'-'a' && c != '_' && c != '.':
			return false
		}
	}
	return len(segment) <= longestName && digits < len(segment) && segment[len(segment)-1] != '.' &&
		digits < 3 && hyphens < 3 && (digits == 0 || len(segment) < 12)
}

func (p *paths) walk(root *node, path []byte, mayAdd bool) *group {
	// fallback is the group whose pattern would catch the path, if it gets none of its own.
	var fallback *group
	n := root
	for rest := path; len(rest) > 0; {
		segment, after, _ := bytes.Cut(rest, []byte{'/'})
		child := n.children[string(segment)]
		if child == nil {
			isFixed := !n.holdsItems && n.depth < maxDepth && isName(segment)
			if isFixed && mayAdd {
				child = p.addChild(root, n, string(segment))
			}
			if child == nil && n == root {
				return nil
			} else if child == nil {
				return cmp.Or(p.under(root, n, after, mayAdd && (!isFixed || n.holdsItems)), fallback)
			}
		}
		fallback = cmp.Or(n.any, fallback)
		n, rest = child, after
	}
	if n.exact == nil && mayAdd {
		n.exact = p.newGroup(root, cmp.Or(n.path, "/"), exactPattern)
	}
	return cmp.Or(n.exact, n.any, fallback)
}

func (p *paths) addChild(root, n *node, name string) *node {
	switch {
	case n != root && len(n.children) == maxNames:
		n.holdsItems = true
		for _, child := range n.children {
			p.fold(child, p.anyUnder(root, n))
		}
		n.children = nil
		return nil
	case p.nodes >= maxNodes, len(n.children) == maxTopNames:
		return nil
	case n.children == nil:
		n.children = map[string]*node{}
	}
	p.nodes++
	n.children[name] = &node{path: n.path + "/" + name, depth: n.depth + 1}
	return n.children[name]
}

// under finds the group of a path that has an item after the folder, and then the rest.
func (p *paths) under(root, n *node, rest []byte, mayAdd bool) *group {
	last := rest[bytes.LastIndexByte(rest, '/')+1:]
	if g := n.endings[string(last)]; g != nil {
		return g
	} else if !mayAdd {
		return n.any
	}
	switch {
	case n.endsInAnyName || len(last) == 0 || !isName(last) || p.nodes >= maxNodes:
		return p.anyUnder(root, n)
	case len(n.endings) == maxNames:
		n.endsInAnyName = true
		p.foldEndings(n, p.anyUnder(root, n))
		return n.any
	case n.endings == nil:
		n.endings = map[string]*group{}
	}
	p.nodes++
	n.endings[string(last)] = p.newGroup(root, n.path+"/*/"+string(last), endingPattern)
	return n.endings[string(last)]
}

func (p *paths) anyUnder(root, n *node) *group {
	if n.any == nil {
		n.any = p.newGroup(root, n.path+"/*", anyPattern)
	}
	return n.any
}

func (p *paths) newGroup(root *node, pattern string, form form) *group {
	p.groups = append(p.groups, newGroup(pattern, form, root == &p.writes))
	return p.groups[len(p.groups)-1]
}

// fold gives up a folder, and moves what was measured in it.
func (p *paths) fold(n *node, into *group) {
	p.nodes--
	p.merge(n.exact, into)
	p.merge(n.any, into)
	p.foldEndings(n, into)
	for _, child := range n.children {
		p.fold(child, into)
	}
}

func (p *paths) foldEndings(n *node, into *group) {
	for _, g := range n.endings {
		p.nodes--
		p.merge(g, into)
	}
	n.endings = nil
}

func (p *paths) merge(g, into *group) {
	if g != nil {
		g.mergeInto(into)
		p.groups = slices.DeleteFunc(p.groups, func(other *group) bool { return other == g })
	}
}
