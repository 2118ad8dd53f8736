package groups

import (
	"strings"

	"seawall/l7/internal/recent"
)

const (
	// A folder with more names than this holds items. Those of them with under a tenth of its requests become one pattern.
	mostNames, ownShare = 24, 0.1
	// A segment of secretFrom characters that looks like an id may be a token.
	secretFrom = 20
	// deepest is the number of segments that a pattern tells apart.
	deepest = 8
)

// isID tells a number, a hash or a token from a word. Words have a few digits at most, as in v2, sha256 or 2fa.
func isID(segment string) bool {
	stem := segment
	if dot := strings.IndexByte(segment, '.'); dot > 0 && len(segment) < secretFrom {
		stem = segment[:dot]
	}
	digits, turns, wasUpper := 0, 0, false
	for _, c := range []byte(stem) {
		isUpper := c-'A' < 26
		if c-'0' < 10 {
			digits++
		} else if isUpper != wasUpper {
			turns++
		}
		wasUpper = isUpper
	}
	isHex := strings.Trim(stem, "0123456789abcdefABCDEF") == ""
	return digits > 0 && (digits == len(stem) || isHex && len(stem) >= 6) || digits >= 4 || len(stem) >= secretFrom && (isHex || 3*(turns+digits) > len(stem))
}

// segmentsOf leaves out parameters, where some servers put the session.
func segmentsOf(path []byte, most int) []string {
	segments := strings.SplitN(strings.TrimPrefix(Printable(path), "/"), "/", most)
	for i, segment := range segments {
		segments[i], _, _ = strings.Cut(strings.ReplaceAll(segment, "#", "%23"), ";")
	}
	return segments
}

// ShownPath returns one request's path, with a star for each part that may be a secret.
func ShownPath(r *recent.Request) string {
	if len(r.Method()) == 0 {
		return ""
	}
	segments := segmentsOf(r.Path(), -1)
	for i, segment := range segments {
		if len(segment) >= secretFrom && isID(segment) {
			segments[i] = "*"
		}
	}
	return "/" + strings.Join(segments, "/")
}

// folder is a node in the tree of a sample's paths.
type folder struct {
	count    float64
	children int
}

type entry struct {
	in   *folder
	name string
}

// patternsOf returns the function that folds a path of the sample: ids become a star, and so does the rest of an item's path.
func patternsOf(sample []*recent.Request) func(*recent.Request) string {
	root, tree, folded := &folder{}, map[entry]*folder{}, make(map[*recent.Request][]string, len(sample))
	for _, r := range sample {
		segments, at := segmentsOf(r.Path(), deepest+1), root
		for i, segment := range segments {
			if i == deepest || isID(segment) {
				segments[i] = "*"
			}
			at.count += r.Weight
			next := entry{at, segments[i]}
			if tree[next] == nil {
				tree[next] = &folder{}
				at.children++
			}
			at = tree[next]
		}
		at.count, folded[r] = at.count+r.Weight, segments
	}
	return func(r *recent.Request) string {
		if len(r.Method()) == 0 {
			return ""
		}
		pattern, at := "", root
		for _, segment := range folded[r] {
			next := tree[entry{at, segment}]
			if at.children > mostNames && next.count < ownShare*at.count {
				return strings.TrimSuffix(pattern, "/*") + "/*"
			}
			if segment != "*" || !strings.HasSuffix(pattern, "/*") {
				pattern += "/" + segment
			}
			at = next
		}
		return pattern
	}
}

// Stem cuts a pattern after its first star.
func Stem(pattern string) string {
	if before, _, found := strings.Cut(pattern, "*"); found {
		return before + "*"
	}
	return pattern
}
