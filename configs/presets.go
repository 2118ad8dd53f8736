package configs

import (
	"embed"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

//go:embed presets/*.yaml
var presetFiles embed.FS

// presetFileOf gives each preset's file. Forgejo has Gitea's paths.
var presetFileOf = map[string]string{"cgit": "cgit", "forgejo": "gitea", "gitea": "gitea", "mediawiki": "mediawiki", "wordpress": "wordpress"}

// PresetNames returns the names that --preset takes.
func PresetNames() []string { return slices.Sorted(maps.Keys(presetFileOf)) }

// Preset returns the text of one, which is a policy file that lacks only its upstream.
func Preset(name string) (string, error) {
	known, err := parsePreset(name)
	if err != nil {
		return "", fmt.Errorf("%q: %w", excerpt(name), err)
	}
	text, err := presetFiles.ReadFile("presets/" + presetFileOf[known] + ".yaml")
	return string(text), err
}

func parsePreset(s string) (string, error) { return oneOf(PresetNames()...)(s) }

// presetDocuments are parsed once, since a thousand sites may use one.
var presetDocuments = sync.OnceValue(func() map[string]entry {
	documents := map[string]entry{}
	for name := range presetFileOf {
		text, _ := Preset(name)
		documents[name], _ = parseDocument(presetPlace+name, text) // a test reads them all
	}
	return documents
})

// presetPlace begins what stands for a preset's file name in messages.
const presetPlace = "preset "

func (e entry) isPreset() bool { return strings.HasPrefix(e.file, presetPlace) }
