package accesslog

import (
	"net/netip"
	"strconv"
	"time"
	"unicode/utf8"

	"seawall/l7/internal/reference"
)

const (
	// maxText cuts what a client wrote, so that a line has a bounded length.
	maxText = 1024
	// maxLine is PIPE_BUF: a pipe keeps a write of up to this size whole, whoever else writes to it.
	maxLine = 4096
	// maxDetails leaves room for the time and the repeats.
	maxDetails = maxLine - 80
)

// Entry is one request.
type Entry struct {
	// Began is when its head arrived.
	Began                  time.Time
	Client                 netip.Addr
	Method, Host, Path     []byte
	Status                 int
	RequestSize, ReplySize int64
	Duration, Upstream     time.Duration
	// The rest is left out of the line where it is empty. Reason marks a refusal.
	Route, Rule, Reason, Limit, Cause, Cache string
	Reference                                reference.Reference
	UserAgent                                []byte
}

// clock formats times, of which a loop sees many in one second.
type clock struct {
	second int64
	text   []byte
}

func (c *clock) appendTime(line []byte, at time.Time) []byte {
	if second := at.Unix(); second != c.second || c.text == nil {
		c.second, c.text = second, at.UTC().AppendFormat(c.text[:0], `{"time":"2006-01-02T15:04:05.`)
	}
	return append(appendThousandths(append(line, c.text...), at.Nanosecond()/1e6), `Z"`...)
}

func appendThousandths(line []byte, n int) []byte {
	return append(line, byte('0'+n/100), byte('0'+n/10%10), byte('0'+n%10))
}

func appendMillis(line []byte, d time.Duration) []byte {
	return appendThousandths(append(strconv.AppendInt(line, d.Milliseconds(), 10), '.'), int(d.Microseconds()%1000))
}

// appendDetails writes all between the time and the closing brace. Where escapes make that too long, it cuts the texts further.
func (e *Entry) appendDetails(line []byte) []byte {
	whole := e.appendFields(line)
	for cut := maxText / 2; len(whole)-len(line) > maxDetails && cut > 0; cut /= 2 {
		short := *e
		for _, text := range [...]*[]byte{&short.Method, &short.Host, &short.Path, &short.UserAgent} {
			*text = (*text)[:min(len(*text), cut)]
		}
		whole = short.appendFields(whole[:len(line)])
	}
	return whole
}

func (e *Entry) appendFields(line []byte) []byte {
	line = e.Client.AppendTo(append(line, `,"client":"`...))
	line = appendText(append(line, `","method":`...), e.Method)
	line = appendText(append(line, `,"host":`...), e.Host)
	line = appendText(append(line, `,"path":`...), e.Path)
	line = strconv.AppendInt(append(line, `,"status":`...), int64(e.Status), 10)
	line = strconv.AppendInt(append(line, `,"request_size":`...), e.RequestSize, 10)
	line = strconv.AppendInt(append(line, `,"reply_size":`...), e.ReplySize, 10)
	line = appendMillis(append(line, `,"duration_ms":`...), max(e.Duration, 0))
	line = appendMillis(append(line, `,"upstream_ms":`...), max(e.Upstream, 0))
	line = appendOptional(line, `,"route":`, e.Route)
	line = appendOptional(line, `,"rule":`, e.Rule)
	line = appendOptional(line, `,"reason":`, e.Reason)
	line = appendOptional(line, `,"limit":`, e.Limit)
	line = appendOptional(line, `,"cause":`, e.Cause)
	if e.Reference != 0 {
		line = append(e.Reference.Append(append(line, `,"reference":"`...)), '"')
	}
	line = appendOptional(line, `,"cache":`, e.Cache)
	return appendOptional(line, `,"user_agent":`, e.UserAgent)
}

func appendOptional[Text string | []byte](line []byte, key string, text Text) []byte {
	if len(text) == 0 {
		return line
	}
	return appendText(append(line, key...), text)
}

// appendText writes a JSON string in ASCII, so that nothing in it can steer a terminal. A byte that is
// no UTF-8 becomes U+FFFD.
func appendText[Text string | []byte](line []byte, text Text) []byte {
	text, line = text[:min(len(text), maxText)], append(line, '"')
	plain := 0
	for i := 0; i < len(text); {
		if c := text[i]; c-' ' < 0x7f-' ' && c != '"' && c != '\\' {
			i++
			continue
		}
		var encoded [utf8.UTFMax]byte
		r, size := utf8.DecodeRune(encoded[:copy(encoded[:], text[i:])])
		line = appendEscape(append(line, text[plain:i]...), r)
		i += size
		plain = i
	}
	return append(append(line, text[plain:]...), '"')
}

func appendEscape(line []byte, r rune) []byte {
	const hex, firstPair = "0123456789abcdef", 0x10000
	if r >= firstPair {
		line, r = appendEscape(line, 0xd800+(r-firstPair)>>10), 0xdc00+r&0x3ff
	}
	return append(line, '\\', 'u', hex[r>>12], hex[r>>8&0xf], hex[r>>4&0xf], hex[r&0xf])
}
