package policy

import "strings"

// Error is a fault in a policy, and where a policy file would have it.
type Error struct {
	// Path holds the file's keys and list indexes (from 0), as in routes, 3, limits, 0.
	// Its last steps may be absent from the file: a missing key, or index 0 of a single value.
	Path    []string
	Problem string
	// Unknown is a name that is none of Known, if that is the problem.
	Unknown string
	Known   []string
}

func (e *Error) Error() string {
	if len(e.Path) == 0 {
		return e.Problem
	}
	return strings.Join(e.Path, ".") + ": " + e.Problem
}
