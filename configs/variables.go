package configs

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// variableUse is ${env:NAME} or ${env:NAME:-fallback}, perhaps after a second $ that makes it plain text.
var variableUse = regexp.MustCompile(`\$?\$\{env:(?:(\w+)(:-[^}]*)?\})?`)

// expand puts variables into the values from here down. It works on parsed values, so no variable can add a key.
func (e entry) expand(host Host) (err error) {
	for i := range e.children {
		if err := e.child(i).expand(host); err != nil {
			return err
		}
	}
	if e.typed != "" || !strings.Contains(e.scalar, "${env:") {
		return nil
	}
	value, err := expandVariables(e.scalar, host)
	if err != nil {
		return e.errorf("%w", err)
	}
	e.scalar, e.typed = value, e.scalar
	return nil
}

func expandVariables(typed string, host Host) (value string, err error) {
	value = variableUse.ReplaceAllStringFunc(typed, func(use string) string {
		parts := variableUse.FindStringSubmatch(use)
		name, fallback := parts[1], parts[2]
		switch value := host.variable(name); {
		case strings.HasPrefix(use, "$$"):
			return use[1:]
		case name == "":
			err = errors.New("want a variable such as ${env:NAME} or ${env:NAME:-fallback}")
		case value != "":
			return value
		case fallback != "":
			return fallback[len(":-"):]
		default:
			err = fmt.Errorf("the variable %s is not set; set it, or write ${env:%[1]s:-fallback}", name)
		}
		return ""
	})
	return value, err
}

// expandWhatItCan drops the top-level keys that lack a variable. It is for the commands that only call the admin
// port, which do not run in the proxy's environment.
func (e entry) expandWhatItCan(host Host) {
	e.children = slices.DeleteFunc(e.children, func(c child) bool { return entry{node: c.node}.expand(host) != nil })
}

// appendAsTyped adds, from here down, each text that came from a variable and then how it was written.
func (e entry) appendAsTyped(pairs []string, host Host) []string {
	const shortest = 4 // a shorter value is no secret, and is part of many words
	for i := range e.children {
		pairs = e.child(i).appendAsTyped(pairs, host)
	}
	for _, use := range variableUse.FindAllStringSubmatch(e.typed, -1) {
		if value := host.variable(use[1]); len(value) >= shortest {
			pairs = append(pairs, value, use[0])
		}
	}
	return pairs
}
