package configs

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// text is a value as it was typed.
type text struct {
	value string
	// typed is set if the value has come from variables; see node.
	typed string
	// where names the flag, the variable, or the file, line and key.
	where string
	// dir is what a path is relative to; the working folder if empty.
	dir string
}

func (t text) path() string {
	if t.dir == "" || filepath.IsAbs(t.value) {
		return t.value
	}
	return filepath.Join(t.dir, t.value)
}

// wrong makes the error for a value that cannot be used.
func (t text) wrong(why error) error {
	return fmt.Errorf("%s: %q: %w", t.where, Redact(t.shown()), why)
}

func (t text) shown() string { return cmp.Or(t.typed, t.value) }

var (
	scheme = regexp.MustCompile(`^[\w+.-]+://`)
	// plainPlace is a host, a port and a path, with no room for a login or a query.
	plainPlace = regexp.MustCompile(`^(\[[\w:.%]+\]|[\w.-]*)(:\d+)?(/[\w./-]*)?$`)
)

// Redact hides whatever may be a password in a URL, even a malformed one.
func Redact(value string) string {
	start := scheme.FindString(value)
	rest := value[len(start):]
	at := strings.LastIndex(rest, "@")
	switch {
	case plainPlace.MatchString(rest), start == "" && !strings.ContainsAny(rest, "@?"):
		return value
	case plainPlace.MatchString(rest[at+1:]) && !strings.Contains(rest, "?"):
		return start + "***" + rest[at:]
	}
	return start + "***"
}

// A parser's error says what is wanted; the caller adds the place and the value.
type parser[T any] func(string) (T, error)

// store parses the texts of one setting into its field. Only a list gets more or less than one.
type store func([]text) error

func one[T any](field *T, p parser[T]) store {
	return func(texts []text) (err error) {
		*field, err = p(strings.TrimSpace(texts[0].value))
		if err != nil {
			return texts[0].wrong(err)
		}
		return nil
	}
}

func maybe[T any](field *optional[T], p parser[T]) store {
	return func(texts []text) error {
		field.isSet = true
		return one(&field.value, p)(texts)
	}
}

func list[T any](field *[]T, p parser[T]) store {
	return func(texts []text) error {
		*field = nil
		for _, t := range texts {
			var value T
			if err := one(&value, p)([]text{t}); err != nil {
				return err
			}
			*field = append(*field, value)
		}
		return nil
	}
}

func path(field *string) store {
	return func(texts []text) error {
		if texts[0].value == "" {
			return texts[0].wrong(errors.New("want a path"))
		}
		*field = texts[0].path()
		return nil
	}
}

// fileName keeps the text whole, for a file that is read later.
func fileName(field *text) store {
	return func(texts []text) error {
		*field = texts[0]
		return path(new(string))(texts)
	}
}

func fileNames(field *[]text) store {
	return func(texts []text) error {
		*field = slices.DeleteFunc(slices.Clone(texts), func(t text) bool { return t.value == "" || isOff(t.value) })
		return nil
	}
}

func pathOrOff(field *optional[string]) store {
	return func(texts []text) error {
		*field = optional[string]{isSet: true}
		if isOff(texts[0].value) {
			return nil
		}
		return path(&field.value)(texts)
	}
}

// logPath takes - for standard output.
func logPath(field *string) store {
	return func(texts []text) error {
		switch value := texts[0].value; {
		case isOff(value):
			*field = ""
		case value == "-":
			*field = value
		case slices.Contains([]string{"", "on", "true"}, strings.ToLower(value)):
			return texts[0].wrong(errors.New("want a file, - for standard output, or off"))
		default:
			*field = texts[0].path()
		}
		return nil
	}
}

// isOff also takes false, which tools that rewrite YAML make of off.
func isOff(value string) bool {
	return strings.EqualFold(value, "off") || strings.EqualFold(value, "false")
}

// orOff also takes "off", for the zero value.
func orOff[T any](p parser[T]) parser[T] {
	return func(s string) (value T, err error) {
		if isOff(s) {
			return value, nil
		}
		if value, err = p(s); err != nil {
			err = fmt.Errorf("%w, or off", err)
		}
		return value, err
	}
}
