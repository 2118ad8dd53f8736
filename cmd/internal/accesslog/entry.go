package accesslog

import (
	"bytes"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/valyala/fastjson"
)

// Entry is one request. Its texts last until the next one is read.
type Entry struct {
	// Time is what the log says, in Unix nanoseconds. Clock follows it, but never goes back.
	Time, Clock int64
	Client      netip.Addr
	// Method is empty if the server could not make out a request; Target then holds what it got, if anything.
	Method, Target []byte
	// Host and UserAgent are empty if they are not logged.
	Host, UserAgent []byte
	// Reason is why Seawall refused the request.
	Reason []byte
	Status int
	// BodySize is -1 if it is not logged. Where it comes from the length of the whole request it is an upper
	// bound, and Excess is how much of it is probably head.
	BodySize, Excess int64
	// Duration is zero if it is not logged.
	Duration time.Duration

	// repeats is how many requests the line stands for, if more than itself.
	repeats      int64
	wholeSeconds bool
}

// Why a line cannot be read.
var (
	errFormat  = errors.New("it is in none of the known formats")
	errClient  = errors.New("its client is not an IP address")
	errTime    = errors.New("its time cannot be read")
	errRequest = errors.New("it has no request in quotes")
	errStatus  = errors.New("its status is missing, or is not a whole number")
	errJSON    = errors.New("its JSON is broken or cut off")
	errKeys    = errors.New("its JSON has not the keys of Seawall, Caddy or Traefik")
	errNumber  = errors.New("a number in it is out of range")
	errLong    = errors.New("it is longer than 1 MiB")
	errNotText = errors.New("it is not text; UTF-16 needs a byte order mark")
	// errNoRequest marks a line that is fine, but is about something else.
	errNoRequest = errors.New("it is not about a request")
)

// parser reads the lines of one file. It unescapes in place.
type parser struct {
	// lengthField is Options.LengthField.
	lengthField  int
	forwardedFor bool
	habits

	// words are pieces of the last line.
	words [][]byte
	// loggedHead is what the last line shows of its request's head, and hasLength says that it gave the request's length.
	loggedHead int64
	hasLength  bool
	// restOfHead is the rest of that length, if the request had no body.
	restOfHead int64
	// caddyDuration is the last line's duration as it is written, if Caddy wrote it.
	caddyDuration []byte

	json fastjson.Parser
	// numbers holds the texts of the last JSON line's numbers.
	numbers    []byte
	timeLayout string
}

func (p *parser) parse(e *Entry, line []byte) error {
	*e = Entry{BodySize: -1}
	p.words, p.hasLength, p.caddyDuration = p.words[:0], false, nil
	switch {
	case line[0] == '{':
		return p.parseJSON(e, line)
	case isALB(line):
		return p.parseALB(e, line)
	}
	before, rest, err := p.cutTime(e, line)
	if err == nil {
		return p.parseAroundTime(e, before, rest)
	}
	if !errors.Is(err, errFormat) {
		return err
	}
	// syslog, journalctl and docker compose put words of their own before a line.
	prefix := line[:min(len(line), 128)]
	if start := bytes.Index(prefix, []byte(` {"`)); start >= 0 {
		return p.parseJSON(e, line[start+1:])
	}
	if bytes.Contains(prefix, []byte("haproxy[")) {
		return errNoRequest
	}
	return err
}

// parseAroundTime tells apart the formats that have their time in brackets.
func (p *parser) parseAroundTime(e *Entry, before, rest []byte) error {
	unquoted, _, _ := bytes.Cut(rest, []byte{'"'})
	p.words = slices.AppendSeq(p.words, bytes.FieldsSeq(unquoted))
	switch {
	case isHAProxy(p.words):
		return p.readHAProxy(e, before, rest[len(unquoted):])
	case isProxyManager(p.words, rest):
		return p.readProxyManager(e, rest[len(unquoted):])
	}
	return p.readCombined(e, before, rest)
}

// setLength estimates the body from the length of the whole request.
func (p *parser) setLength(e *Entry, length int64) {
	if length < 0 {
		return
	}
	p.hasLength = true
	if isBodiless(e.Method) {
		e.BodySize, p.restOfHead = 0, max(0, length-p.loggedHead)
		return
	}
	e.BodySize = min(max(0, length-p.loggedHead), maxBodySize)
	e.Excess = min(e.BodySize, p.unloggedHead)
}

// splitURL moves the host out of a target that is a whole URL.
func splitURL(e *Entry) {
	scheme, rest, found := bytes.Cut(e.Target, []byte("://"))
	if slash := bytes.IndexByte(rest, '/'); found && slash >= 0 && bytes.IndexByte(scheme, '/') < 0 {
		e.Host, e.Target = rest[:slash], rest[slash:]
	}
}

// parsePeer reads an address that always has a port, and so needs no brackets.
func parsePeer(text []byte) netip.Addr {
	return parseAddr(text[:max(0, bytes.LastIndexByte(text, ':'))])
}

// number is -1 for anything but digits, and for so many that sums could overflow.
func number(text []byte) int64 {
	if len(text) == 0 {
		return -1 // strconv would allocate an error
	}
	n, err := strconv.ParseUint(string(text), 10, 60)
	if err != nil {
		return -1
	}
	return int64(n)
}

// parseAddr reads an address, with or without brackets, a zone and a port. Anything else gives the zero address.
func parseAddr(text []byte) netip.Addr {
	if len(text) == 0 {
		return netip.Addr{} // netip would allocate an error
	}
	if end := bytes.IndexByte(text, ']'); end > 0 && text[0] == '[' {
		text = text[1:end]
	}
	addr, err := netip.ParseAddr(string(text))
	if err != nil {
		withPort, _ := netip.ParseAddrPort(string(text))
		addr = withPort.Addr()
	}
	return addr.WithZone("").Unmap()
}

// lastForwarded is the end of an X-Forwarded-For, which is the part that the client did not write.
func lastForwarded(list []byte) []byte {
	return bytes.TrimSpace(list[bytes.LastIndexByte(list, ',')+1:])
}
