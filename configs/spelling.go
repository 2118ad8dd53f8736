package configs

import "strings"

// nearest returns the word that is the fewest slips away from the given one, and whether it is
// close enough to be a slip at all.
func nearest(given string, words []string) (best string, isClose bool) {
	const longest = 64 // bounds the work; nothing so long is a slip
	fold := strings.NewReplacer("-", "_", " ", "_")
	given = fold.Replace(strings.ToLower(given[:min(len(given), longest)]))
	fewest := longest + 1
	for _, word := range words {
		if slips := editDistance(given, fold.Replace(strings.ToLower(word))); slips < fewest {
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
	var related []string
	for _, word := range words {
		if strings.Contains(word, given) || strings.Contains(given, word) {
			related = append(related, word)
		}
	}
	if len(related) > 0 {
		best, _ = nearest(given, related)
	}
	return best
}

// editDistance counts insertions, deletions, changes and swaps of neighbours.
func editDistance(a, b string) int {
	distance := make([][]int, len(a)+1)
	for i := range distance {
		distance[i] = make([]int, len(b)+1)
		for j := range distance[i] {
			if i == 0 || j == 0 {
				distance[i][j] = i + j
				continue
			}
			change := distance[i-1][j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			distance[i][j] = min(change, distance[i-1][j]+1, distance[i][j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				distance[i][j] = min(distance[i][j], distance[i-2][j-2]+1)
			}
		}
	}
	return distance[len(a)][len(b)]
}

// alternatives writes "a, b or c".
func alternatives(words []string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
}
