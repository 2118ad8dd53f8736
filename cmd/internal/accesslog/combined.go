package accesslog

import (
	"bytes"
	"slices"
	"strconv"
)

// maxExtras is how many fields after the user agent are looked at.
const maxExtras = 32

// parseCombined reads: [vhost] client ident user [time] "request" status bytes ["referer" "user agent" extras...]
func (p *parser) parseCombined(e *Entry, line []byte) error {
	before, rest, err := cutTime(e, line)
	if err != nil {
		return err
	}
	if !readClient(e, before) {
		return errClient
	}
	// Some formats have the host here.
	quote := bytes.IndexByte(rest, '"')
	if quote < 0 {
		return errRequest
	} else if host := trimBlanks(rest[:quote]); len(host) > 1 && bytes.IndexByte(host, ' ') < 0 {
		e.Host = host
	}
	request, rest, ok := cutField(rest[quote:])
	if !ok {
		return errRequest
	}
	status, rest, _ := cutField(rest)
	if e.Status = number(status); len(status) != 3 || e.Status < 0 {
		return errStatus
	}
	_, rest, _ = cutField(rest)
	var referer []byte
	if rest = trimBlanks(rest); len(rest) > 0 && rest[0] == '"' {
		referer, rest, _ = cutField(rest)
		e.UserAgent, rest, _ = cutField(rest)
	}
	if e.UserAgent = unescape(e.UserAgent); string(e.UserAgent) == "-" {
		e.UserAgent = nil
	}
	request = unescape(request)
	readRequest(e, request)
	p.loggedHead = int64(len(request) + len(e.UserAgent))
	if bytes.IndexByte(referer, '\\') < 0 {
		p.loggedHead += int64(len(referer))
	}
	p.readExtras(e, rest)
	return nil
}

// cutTime finds the first pair of brackets that holds a time.
func cutTime(e *Entry, line []byte) (before, after []byte, err error) {
	const longest = 40
	err = errFormat
	for at := 0; ; {
		open := bytes.IndexByte(line[at:], '[')
		if open < 0 {
			return nil, nil, err
		}
		at += open + 1
		size := bytes.IndexByte(line[at:min(len(line), at+longest)], ']')
		if size < 0 || at == 1 {
			continue
		}
		var ok bool
		if e.Time, e.wholeSeconds, ok = parseTime(line[at : at+size]); ok {
			return line[:at-1], line[at+size+1:], nil
		} else if bytes.HasPrefix(line[at+size:], []byte(`] "`)) {
			err = errTime
		}
	}
}

// readClient takes the last address before the first dash, which is the ident. The word before it is the vhost.
func readClient(e *Entry, words []byte) bool {
	var previous []byte
	for len(words) > 0 {
		var word []byte
		if word, words = cutWord(words); len(word) == 0 || string(word) == "-" && e.Client.IsValid() {
			break
		}
		// grep puts the name of the file before a line.
		addr, ok := parseAddr(bytes.TrimSuffix(word, []byte{','}))
		if _, tail, found := bytes.Cut(word, []byte{':'}); !ok && found {
			addr, ok = parseIPv4(tail)
		}
		if ok {
			if e.Client, e.Host = addr, nil; len(previous) > 1 && !bytes.ContainsAny(previous[len(previous)-1:], ",:|") {
				e.Host = previous
			}
		}
		previous = word
	}
	return e.Client.IsValid()
}

func readRequest(e *Entry, request []byte) {
	method, target, found := bytes.Cut(request, []byte{' '})
	if space := bytes.LastIndexByte(target, ' '); space >= 0 && bytes.HasPrefix(target[space:], []byte(" HTTP/")) {
		target = target[:space]
	}
	isMethod := len(method) > 0 && !slices.ContainsFunc(method, func(c byte) bool { return c|0x20-'a' > 'z'-'a' && c != '-' && c != '_' })
	if found && isMethod && len(target) > 0 {
		e.Method, e.Target = method, target
	} else if string(request) != "-" {
		e.Target = request
	}
}

func (p *parser) readExtras(e *Entry, rest []byte) {
	length, forwarded := int64(-1), false
	for len(p.extras) < maxExtras {
		var field []byte
		var ok bool
		if field, rest, ok = cutField(rest); !ok {
			break
		}
		p.extras = append(p.extras, field)
		name, value, named := bytes.Cut(field, []byte{'='})
		if value = bytes.Trim(value, `",`); !named {
			name, value = nil, field
		}
		switch string(name) {
		case "content_length":
			size, _ := parseInt(value)
			e.BodySize = min(size, maxBodySize)
		case "request_length", "req_length", "req_len", "rl", "bytes_in", "bytes_received":
			length = int64(number(value))
		case "host":
			e.Host = value
		default:
			if len(p.extras) == p.lengthField && length < 0 {
				length = int64(number(value))
			} else if p.forwardedFor && !forwarded && (!named || string(name) == "xff" || bytes.Contains(name, []byte("forwarded"))) {
				forwarded = readForwarded(e, value)
			}
		}
	}
	switch {
	case length < 0 || e.BodySize >= 0:
	case isBodiless(e.Method):
		e.BodySize = 0
	default:
		e.BodySize = min(max(0, length-p.loggedHead), maxBodySize)
		e.Excess = min(e.BodySize, p.unloggedHead)
	}
}

// readForwarded passes over an IPv4 address with a port, which is how an upstream is logged.
func readForwarded(e *Entry, list []byte) bool {
	addr, ok := lastForwarded(list)
	if ok = ok && (addr.Is6() || bytes.IndexByte(list[bytes.LastIndexByte(list, ',')+1:], ':') < 0); ok {
		e.Client = addr
	}
	return ok
}

func isBodiless(method []byte) bool { return string(method) == "GET" || string(method) == "HEAD" }

func isBlank(c byte) bool { return c == ' ' || c == '\t' }

func trimBlanks(text []byte) []byte {
	for len(text) > 0 && isBlank(text[0]) {
		text = text[1:]
	}
	for len(text) > 0 && isBlank(text[len(text)-1]) {
		text = text[:len(text)-1]
	}
	return text
}

func cutWord(text []byte) (word, rest []byte) {
	text = trimBlanks(text)
	end := 0
	for end < len(text) && !isBlank(text[end]) {
		end++
	}
	return text[:end], text[end:]
}

// cutField takes a word, a name="text", or a text in quotes without them. It fails at the end and for an open quote.
func cutField(text []byte) (field, rest []byte, ok bool) {
	if text = trimBlanks(text); len(text) > 0 && text[0] == '"' {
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
	field, rest = cutWord(text)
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
