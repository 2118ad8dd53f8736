package accesslog

import (
	"bytes"
	"slices"
)

// studyLengths looks in a file's first lines for the request's length. Nothing labels it, but in a request
// without a body it is a little more than the part of the head that the line shows, which times, counts and
// sizes of replies are not. It returns the field's place, or 0, and the usual size of the rest of the head.
func studyLengths(sample []byte, given int) (field int, unloggedHead int64) {
	const largestHead = 16 << 10
	var p parser
	var e Entry
	var fits, bodilessFits [maxExtras][]int64
	lines := 0
	for line := range bytes.Lines(sample) {
		whole := line[len(line)-1] == '\n' || lines == 0
		line = tidy(line)
		if !whole || len(line) == 0 || p.parse(&e, line) != nil || len(e.Method) == 0 {
			continue
		}
		lines++
		for i, extra := range p.extras {
			name, value, named := bytes.Cut(extra, []byte{'='})
			if !named {
				value = name
			} else if e.BodySize < 0 {
				continue
			}
			// HTTP/2 compresses the head, so there a length can be less than what the line shows.
			length := number(bytes.Trim(value, `",`))
			rest := length - p.loggedHead
			if length > 0 && (rest >= 0 || !bytes.Contains(line, []byte(` HTTP/1.`))) && (rest <= largestHead || !isBodiless(e.Method)) {
				fits[i] = append(fits[i], rest)
				if isBodiless(e.Method) {
					bodilessFits[i] = append(bodilessFits[i], max(0, rest))
				}
			}
		}
	}
	for i := range fits {
		if given == i+1 || given == 0 && lines > 0 && len(fits[i])*100 >= lines*99 {
			if rests := bodilessFits[i]; len(rests) > 0 {
				slices.Sort(rests)
				unloggedHead = rests[len(rests)/2]
			}
			return i + 1, unloggedHead
		}
	}
	return 0, 0
}
