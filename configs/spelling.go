package configs

import (
	"slices"
	"strings"

	"github.com/hbollon/go-edlib"
)

// nearest returns the word that is the fewest slips away from the given one, and whether it is
// close enough to be a slip at all. A swap of neighbours is one slip.
func nearest(given string, words []string) (best string, isClose bool) {
	const longest = 64 // bounds the work; nothing so long is a slip
	fold := strings.NewReplacer("-", "_", " ", "_")
	given = fold.Replace(strings.ToLower(given[:min(len(given), longest)]))
	fewest := longest + 1
	for _, word := range words {
		if slips := edlib.OSADamerauLevenshteinDistance(given, fold.Replace(strings.ToLower(word))); slips < fewest {
			best, fewest = word, slips
		}
	}
	return best, fewest <= min(2, len(given)/3)
}

// suggestion is like nearest, but prefers a word that holds the given one to a distant one.
func suggestion(given string, words []string) string {
	best, isClose := nearest(given, words)
	if isClose || len(given) < 3 {
		return best
	}
	related := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return !strings.Contains(word, given) && !strings.Contains(given, word) })
	if len(related) > 0 {
		best, _ = nearest(given, related)
	}
	return best
}

// alternatives writes "a, b or c".
func alternatives(words []string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
}
