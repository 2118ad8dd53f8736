package accesslog

import (
	"bytes"
	"slices"
	"strconv"
)

// maxExtras is how many fields after the user agent are looked at.
const maxExtras = 32

// readCombined reads: [vhost] client ident user [time] "request" status bytes ["referer" "user agent" extras...]
// It is written by hand because a regular expression takes 5 µs only to split a line, and this under 1 µs to read it.
func (p *parser) readCombined(e *Entry, before, rest []byte) error {
	if !readClient(e, before) {
		return errClient
	}
	// Some formats have the host here.
	quote := bytes.IndexByte(rest, '"')
	if quote < 0 {
		return errRequest
	}
	if host := bytes.TrimSpace(rest[:quote]); len(host) > 1 && bytes.IndexByte(host, ' ') < 0 {
		e.Host = host
	}
	request, rest, ok := cutField(rest[quote:])
	if !ok {
		return errRequest
	}
	status, rest, _ := cutField(rest)
	_, rest, _ = cutField(rest)
	var referer, agent []byte
	rest = bytes.TrimSpace(rest)
	if len(rest) > 0 && rest[0] == '"' {
		referer, rest, _ = cutField(rest)
		agent, rest, _ = cutField(rest)
	}
	readUserAgent(e, agent)
	request = unescape(request)
	readRequest(e, request)
	p.loggedHead = int64(len(request) + len(e.UserAgent))
	if bytes.IndexByte(referer, '\\') < 0 {
		p.loggedHead += int64(len(referer))
	}
	p.splitFields(rest)
	e.Status = int(number(status))
	if isTraefik(p.words) {
		// It has 0 or a dash for the status of a tunnel, and of some replies of its own.
		e.Status, e.Duration = max(0, e.Status), parseDuration(p.words[3], 0)
	} else if len(status) != 3 {
		return errStatus
	}
	if e.Status < 0 || e.Status > 999 {
		return errStatus
	}
	p.readExtras(e)
	return nil
}

// splitFields puts the first fields of a text in p.words.
func (p *parser) splitFields(text []byte) {
	p.words = p.words[:0]
	for len(p.words) < maxExtras {
		field, rest, ok := cutField(text)
		if !ok {
			return
		}
		p.words, text = append(p.words, field), rest
	}
}

// isTraefik knows it by its extras: a count of requests, "router" "server" 12ms.
func isTraefik(extras [][]byte) bool {
	return len(extras) == 4 && bytes.HasSuffix(extras[3], []byte("ms")) && number(extras[0]) >= 0
}

// isIngressNginx knows it by its extras: the request's length, seconds, [upstream] [other upstream] and more.
func isIngressNginx(extras [][]byte) bool {
	isBracketed := func(field []byte) bool { return len(field) > 1 && field[0] == '[' && field[len(field)-1] == ']' }
	return len(extras) > 4 && bytes.IndexByte(extras[1], '.') > 0 && isBracketed(extras[2]) && isBracketed(extras[3])
}

// cutTime finds the first pair of brackets that holds a time.
func (p *parser) cutTime(e *Entry, line []byte) (before, after []byte, err error) {
	const longest = 40
	err = errFormat
	for at := 0; ; {
		open := bytes.IndexByte(line[at:], '[')
		if open < 0 {
			return nil, nil, err
		}
		at += open + 1
		size := bytes.IndexByte(line[at:min(len(line), at+longest)], ']')
		// A line may begin with an IPv6 address in brackets.
		if size < 0 || at == 1 && !bytes.ContainsAny(line[at:at+size], "/-") {
			continue
		}
		if p.readTime(e, line[at:at+size]) == nil {
			return line[:at-1], line[at+size+1:], nil
		}
		if bytes.HasPrefix(line[at+size:], []byte(`] "`)) {
			err = errTime
		}
	}
}

// readClient takes the last address before the first dash, which is the ident. The word before it is the vhost.
func readClient(e *Entry, words []byte) bool {
	var previous []byte
	for word := range bytes.FieldsSeq(words) {
		if string(word) == "-" && e.Client.IsValid() {
			break
		}
		addr := parseAddr(lastForwarded(bytes.TrimSuffix(word, []byte{','})))
		// grep puts the name of the file before a line.
		if _, tail, _ := bytes.Cut(word, []byte{':'}); !addr.IsValid() && parseAddr(tail).Is4() {
			addr = parseAddr(tail)
		}
		if addr.IsValid() {
			e.Client, e.Host = addr, nil
			if len(previous) > 1 && !bytes.ContainsAny(previous[len(previous)-1:], ",:|") {
				e.Host = previous
			}
		}
		previous = word
	}
	return e.Client.IsValid()
}

func readUserAgent(e *Entry, field []byte) {
	if string(field) != "-" {
		e.UserAgent = unescape(field)
	}
}

func readRequest(e *Entry, request []byte) {
	method, target, found := bytes.Cut(request, []byte{' '})
	if space := bytes.LastIndexByte(target, ' '); space >= 0 && bytes.HasPrefix(target[space:], []byte(" HTTP/")) {
		target = target[:space]
	}
	isMethod := len(method) > 0 && !slices.ContainsFunc(method, func(c byte) bool { return c|0x20-'a' > 'z'-'a' && c != '-' && c != '_' })
	if found && isMethod && string(method) != "-" && len(target) > 0 {
		e.Method, e.Target = method, target
	} else if string(request) != "-" {
		e.Target = request
	}
}

// readExtras never guesses that a number is a length: a duration in microseconds looks just like one.
func (p *parser) readExtras(e *Entry) {
	length, forwarded, lengthField := int64(-1), false, p.lengthField
	if lengthField == 0 && isIngressNginx(p.words) {
		lengthField = 1
	}
	for i, field := range p.words {
		name, value, named := bytes.Cut(field, []byte{'='})
		value = bytes.Trim(value, `",`)
		if !named {
			name, value = nil, field
		}
		switch string(name) {
		case "content_length":
			e.BodySize = min(max(number(value), 0), maxBodySize)
		case "request_length", "req_length", "req_len", "rl", "bytes_in", "bytes_received":
			length = number(value)
		case "host":
			e.Host = value
		default:
			if i+1 == lengthField && length < 0 {
				length = number(value)
			} else if p.forwardedFor && !forwarded && (!named || string(name) == "xff" || bytes.Contains(name, []byte("forwarded"))) {
				forwarded = readForwarded(e, value)
			}
		}
	}
	if e.BodySize < 0 {
		p.setLength(e, length)
	}
}

// readForwarded passes over an IPv4 address with a port, which is how an upstream is logged.
func readForwarded(e *Entry, list []byte) bool {
	last := lastForwarded(list)
	addr := parseAddr(last)
	if !addr.IsValid() || addr.Is4() && bytes.IndexByte(last, ':') >= 0 {
		return false
	}
	e.Client = addr
	return true
}

func isBodiless(method []byte) bool { return string(method) == "GET" || string(method) == "HEAD" }

func isBlank(c byte) bool { return c == ' ' || c == '\t' }

// cutField takes a word, a name="text", or a text in quotes without them. It fails at the end and for an open quote.
func cutField(text []byte) (field, rest []byte, ok bool) {
	text = bytes.TrimSpace(text)
	if len(text) > 0 && text[0] == '"' {
		end := closingQuote(text, 1)
		// Servers that do not escape quotes leave them in the middle of a field.
		for end >= 0 && end+1 < len(text) && !isBlank(text[end+1]) {
			end = closingQuote(text, end+1)
		}
		if end < 0 {
			return nil, nil, false
		}
		return text[1:end], text[end+1:], true
	}
	size := slices.IndexFunc(text, isBlank)
	if size < 0 {
		size = len(text)
	}
	field, rest = text[:size], text[size:]
	if open := bytes.IndexByte(field, '"'); open > 0 && field[open-1] == '=' {
		if end := closingQuote(text, open+1); end >= 0 {
			return text[:end+1], text[end+1:], true
		}
	}
	return field, rest, len(field) > 0
}

// closingQuote finds the first quote from start on that is not escaped; -1 if there is none.
func closingQuote(text []byte, start int) int {
	for at := start; ; at++ {
		next := bytes.IndexByte(text[at:], '"')
		if next < 0 {
			return -1
		}
		at += next
		slashes := 0
		for at-slashes > start && text[at-slashes-1] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return at
		}
	}
}

// unescape undoes, in place, nginx's \x22 and Apache's \" and \n.
func unescape(text []byte) []byte {
	first := bytes.IndexByte(text, '\\')
	if first < 0 {
		return text
	}
	out := text[:first]
	for i := first; i < len(text); i++ {
		c := text[i]
		if c == '\\' && i+1 < len(text) {
			if plain := bytes.IndexByte([]byte(`"\nrtbvf`), text[i+1]); plain >= 0 {
				c, i = "\"\\\n\r\t\b\v\f"[plain], i+1
			} else if text[i+1] == 'x' && i+3 < len(text) {
				if value, err := strconv.ParseUint(string(text[i+2:i+4]), 16, 8); err == nil {
					c, i = byte(value), i+3
				}
			}
		}
		out = append(out, c)
	}
	return out
}
