package configs

import (
	"cmp"
	"strings"
)

// setting is one row of the table.
type setting struct {
	name string
	// arg names the value in the help; a switch has none.
	arg string
	// initial is the default as one would type it. A default that cannot be typed is told in derived.
	initial, derived string
	help             string
	store            store
	traits           trait
}

type trait uint8

const (
	// repeatable settings hold a list.
	repeatable trait = 1 << iota
	// perListener settings may also be given for one listener.
	perListener
	// needsRestart settings are read once, at the start.
	needsRestart
	// secret values may hold a password.
	secret
	// outsideFile settings are no keys of the policy file.
	outsideFile
)

func (s *setting) is(t trait) bool { return s.traits&t != 0 }
func (s *setting) flag() string    { return "--" + s.name }
func (s *setting) key() string     { return strings.ReplaceAll(s.name, "-", "_") }
func (s *setting) variable() string {
	return variablePrefix + strings.ToUpper(s.key())
}

// defaultText is the default as the help and the docs give it.
func (s *setting) defaultText() string {
	return cmp.Or(s.initial+s.derived, "none")
}
