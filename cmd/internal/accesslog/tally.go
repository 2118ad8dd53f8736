package accesslog

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// Tally is what has been read so far.
type Tally struct {
	// Bytes are those of the files as they are stored.
	Bytes int64
	// Lines were read as requests. The others that follow count some of them.
	Lines                               int64
	WithSize, WithHost, InWholeSeconds  int64
	unreadable, late, restarts, private int64
	fromLength, others, fromCDN         int64
	firstUnreadable, firstCutOff        string
	// cdn is the last one that was a client.
	cdn string
	// guessedUnit is that of Caddy's durations, if it was not seconds.
	guessedUnit time.Duration
}

func (t *Tally) count(f *file, line []byte, err error) {
	if errors.Is(err, errNoRequest) {
		t.others++
		return
	}
	if err != nil {
		if bytes.IndexByte(line, 0) >= 0 {
			err = errNotText
		}
		t.unreadable++
		if t.unreadable == 1 {
			t.firstUnreadable = fmt.Sprintf("%s:%d, because %v: %s", f.name, f.number, err, excerpt(line))
		}
		return
	}
	e, p := &f.next, &f.parser
	t.Lines++
	t.WithSize += oneIf(e.BodySize >= 0)
	t.WithHost += oneIf(len(e.Host) > 0)
	t.InWholeSeconds += oneIf(e.wholeSeconds)
	t.private += oneIf(e.Client.IsPrivate() || e.Client.IsLoopback())
	t.fromLength += oneIf(p.hasLength)
	if name, found := cdns().Lookup(e.Client); found {
		t.fromCDN, t.cdn = t.fromCDN+1, name
	}
	if unit := p.caddyUnit(); unit != time.Second {
		t.guessedUnit = unit
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

var queryString = regexp.MustCompile(`\?[^\s"]+`)

// excerpt is safe to print: short, quoted, and without the query, where tokens travel.
func excerpt(line []byte) string {
	const longest = 160
	text := queryString.ReplaceAllString(string(line[:min(len(line), longest)]), "?...")
	if len(line) > longest {
		text += "..."
	}
	return strings.ReplaceAll(fmt.Sprintf("%q", text), `\"`, `"`)
}

// nothingRead explains a tally without lines.
func (t *Tally) nothingRead() error {
	if t.unreadable == 0 && t.others > 0 {
		return errors.New("the log holds no requests, only other messages; Caddy needs the directive log, Traefik accessLog, and HAProxy option httplog")
	}
	if t.unreadable == 0 {
		return errors.New("the log holds no requests")
	}
	return fmt.Errorf("no line could be read (%d tried). The first is %s\nWant Seawall's log, the combined format of nginx or Apache, "+
		"Caddy's JSON, or the usual log of Traefik, HAProxy, Nginx Proxy Manager or an AWS Application Load Balancer",
		t.unreadable, t.firstUnreadable)
}

// Notes are sentences on what was lost or guessed.
func (t *Tally) Notes() (notes []string) {
	note := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	note(t.unreadable > 0, "%d of %d lines could not be read. The first is %s", t.unreadable, t.unreadable+t.Lines, t.firstUnreadable)
	note(t.firstCutOff != "", "%q is cut off; it was read as far as it goes.", t.firstCutOff)
	note(t.WithSize == 0, "The log does not give the size of requests. To have it, end nginx's log_format with request_length=$request_length, "+
		"or Apache's LogFormat with request_length=%%I. If it is there without a label, --length-field says where.")
	note(t.WithSize > 0 && t.WithSize < t.Lines, "%d of %d lines do not give the size of the request.", t.Lines-t.WithSize, t.Lines)
	note(t.guessedUnit != 0, "Caddy's durations name no unit, and were read in steps of %v. With duration_format string they are certain.", t.guessedUnit)
	note(t.fromLength > 0, "A request's length includes its head, so the sizes of bodies are estimates.")
	note(t.late > 0, "Requests too far out of order to be put back: %d. They count as later than they were.", t.late)
	often := "once"
	if t.restarts > 1 {
		often = fmt.Sprint(t.restarts, " times")
	}
	note(t.restarts > 0, "Time goes back %s, as when logs are joined; each stretch was read by itself. "+
		"Give the logs of several servers as separate files, so that they are merged.", often)
	note(t.private*2 > t.Lines, "Most requests come from private addresses. If those are proxies, all their visitors count as one client; "+
		"--forwarded-for takes the client from a logged X-Forwarded-For.")
	note(t.fromCDN*10 > t.Lines, "%d%% of the requests come from the addresses of a CDN, such as %s. Each stands for many visitors, so limits by "+
		"address would refuse them together. Log the visitor's address, or give --forwarded-for; and name the CDN in trusted_proxy.",
		100*t.fromCDN/max(1, t.Lines), t.cdn)
	return notes
}
