package configs

import (
	"strings"
	"testing"
)

// In these texts a tilde stands for a no-break space.
var pastedTexts = map[string]string{
	`a: "Note:~one,~two -~three"`:              `{"a":"Note:~one,~two -~three"}`,
	`a:~'it''s:~so'~#~it's`:                    `{"a":"it's:~so"}`,
	`a:~{b:~"\",~c",~d:~[e~f,~g~]}`:            `{"a":{"b":"\",~c","d":["e~f","g"]}}`,
	"a:~Note:~it's one,~two~\nb:~c":            `{"a":"Note:~it's one,~two","b":"c"}`,
	"a:\n~~-~b:~&x~\"c,~d\"\n~~~~e:~*x":        `{"a":[{"b":"c,~d","e":"c,~d"}]}`,
	"a:\n  b: |\n    ~c:~\"d\n\n    e\n  f:~g": `{"a":{"b":"~c:~\"d\n\ne\n","f":"g"}}`,
	"a:\n~~b:~|\n~~~~c,~d\n~~e:~f":             `{"a":{"b":"c,~d\n","e":"f"}}`,
}

func TestNoBreakSpacesStayWithinValues(t *testing.T) {
	for text, want := range pastedTexts {
		root, err := parseYAML(strings.ReplaceAll(text, "~", "\u00a0"))
		if err != nil {
			t.Errorf("%s: %v", text, err)
			continue
		}
		same(t, text, strings.ReplaceAll(string(root.appendJSON(nil)), "\u00a0", "~"), want)
	}
}

func FuzzMendingChangesOnlySpaces(f *testing.F) {
	for text := range pastedTexts {
		f.Add(strings.ReplaceAll(text, "~", "\u00a0"))
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "?")
		same(t, text, strings.ReplaceAll(mendPastedSpaces(text), "\u00a0", " "), strings.ReplaceAll(text, "\u00a0", " "))
	})
}
