package configs

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

const (
	variablePrefix = "SEAWALL_"
	// argAnnotation holds the name of a flag's value.
	argAnnotation = "arg"
)

// given holds what one source says, by the setting's name.
type given map[string][]text

// Flags collects the settings on a command line. They are parsed when a [Loader] loads them.
type Flags struct{ given given }

// AddFlags adds to the set a flag for each named setting, or with no names for all.
func AddFlags(set *pflag.FlagSet, names ...string) *Flags {
	flags := &Flags{given: given{}}
	for _, s := range new(values).table().all() {
		if len(names) > 0 && !slices.Contains(names, s.name) {
			continue
		}
		set.Func(s.name, s.help, func(value string) error {
			if !s.is(repeatable) {
				delete(flags.given, s.name)
			}
			flags.given[s.name] = append(flags.given[s.name], split(s, value, s.flag())...)
			return nil
		})
		set.Lookup(s.name).Annotations = map[string][]string{argAnnotation: {s.arg}}
		if s.arg == "" {
			set.Lookup(s.name).NoOptDefVal = "on"
		}
	}
	return flags
}

// Given returns the value of a flag that takes one, if it was given.
func (f *Flags) Given(name string) (value string, found bool) {
	if texts := f.given[name]; len(texts) > 0 {
		return texts[0].value, true
	}
	return "", false
}

// split cuts the value of a list at its commas.
func split(s *setting, value, where string) []text {
	if !s.is(repeatable) {
		return []text{{value: value, where: where}}
	}
	var texts []text
	for item := range strings.SplitSeq(value, ",") {
		texts = append(texts, text{value: strings.TrimSpace(item), where: where})
	}
	return texts
}

// fromEnvironment reads the SEAWALL_ variables. An empty one counts as unset.
func fromEnvironment(environ []string) (given, error) {
	settings := map[string]*setting{}
	var keys []string
	for _, s := range new(values).table().all() {
		settings[s.variable()] = s
		keys = append(keys, strings.ToUpper(s.key()))
	}
	found := given{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		key, isOurs := strings.CutPrefix(name, variablePrefix)
		value = strings.TrimSpace(value)
		if !isOurs || value == "" {
			continue
		}
		if s := settings[name]; s != nil {
			found[s.name] = split(s, value, name)
		} else if meant, isClose := nearest(key, keys); isClose {
			// Only near misses: Kubernetes sets SEAWALL_PORT and the like for a service of that name.
			return nil, fmt.Errorf("unknown variable %s; did you mean %s?", name, variablePrefix+meant)
		}
	}
	return found, nil
}

// FlagError rewords an error of the set's Parse, so that it says what to type and quotes no value.
func FlagError(set *pflag.FlagSet, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		dashes, name := "--", unknown.GetSpecifiedName()
		if short := unknown.GetSpecifiedShortnames(); short != "" {
			dashes = "-"
			name, _, _ = strings.Cut(short, "=")
		}
		var names []string
		set.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
		return fmt.Errorf("unknown flag %s%s; did you mean --%s?", dashes, Redact(name), suggestion(name, names))
	}
	if bare, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		if arg := bare.GetFlag().Annotations[argAnnotation]; arg != nil {
			return fmt.Errorf("--%s needs a value: --%[1]s %s", bare.GetFlag().Name, arg[0])
		}
	}
	if syntax, ok := errors.AsType[*pflag.InvalidSyntaxError](err); ok {
		name, _, _ := strings.Cut(syntax.GetSpecifiedFlag(), "=")
		return fmt.Errorf("%q is not a flag; write it as in --rate 100/s", name)
	}
	return err
}

// WriteFlags lists the flags of a command that takes only a few settings.
func WriteFlags(w io.Writer, set *pflag.FlagSet) {
	fmt.Fprint(w, "\nFlags:\n")
	set.VisitAll(func(f *pflag.Flag) {
		arg, help := pflag.UnquoteUsage(f)
		if named := f.Annotations[argAnnotation]; named != nil {
			arg, help = named[0], "As the proxy was given it."
		}
		if f.Name != "help" {
			fmt.Fprintf(w, "  %-25s %s\n", "--"+f.Name+" "+arg, help)
		}
	})
}

// WriteHelp lists the flags by topic.
func WriteHelp(w io.Writer) {
	const indent, width = 30, 110
	for _, g := range new(values).table() {
		fmt.Fprintf(w, "\n%s:\n", g.title)
		for _, s := range g.settings {
			words := strings.Fields(s.help)
			if s.is(repeatable) {
				words = append(words, "Repeatable.")
			}
			if initial := s.defaultText(); s.arg != "" && initial != "none" {
				words = append(words, "(default: "+initial+")")
			}
			line := fmt.Sprintf("  %-*s", indent-3, s.flag()+" "+s.arg)
			for i, word := range words {
				if len(line)+len(word) >= width || i == 0 && len(line) >= indent {
					fmt.Fprintln(w, line)
					line = strings.Repeat(" ", indent-1)
				}
				line += " " + word
			}
			fmt.Fprintln(w, line)
		}
	}
}
