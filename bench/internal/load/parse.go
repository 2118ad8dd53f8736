package load

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// hey keeps no more results than this, and says nothing of the rest.
const heyResults = 1_000_000

var errSockets = errors.New("the run had socket errors")

func parseWrk(text string) (Report, error) {
	r, lost, err := parseLossyWrk(text)
	if lost != 0 {
		return Report{}, errSockets
	}
	return r, err
}

func parseLossyWrk(text string) (r Report, lost int, _ error) {
	for line := range strings.Lines(text) {
		var err error
		switch f := strings.Fields(line); {
		case len(f) < 2:
		case f[0] == "Socket":
			var connect, read, write, timeout int
			_, err = fmt.Sscanf(strings.Join(f, " "), "Socket errors: connect %d, read %d, write %d, timeout %d", &connect, &read, &write, &timeout)
			lost = connect + read + write + timeout
		case f[0] == "99%":
			r.P99, err = time.ParseDuration(f[1])
		case f[1] == "requests":
			r.Requests, err = strconv.Atoi(f[0])
		case f[0] == "Non-2xx":
			r.Refused, err = strconv.Atoi(f[len(f)-1])
		case f[0] == "Requests/sec:":
			r.PerSecond, err = strconv.ParseFloat(f[1], 64)
		}
		if err != nil {
			return Report{}, 0, err
		}
	}
	return r, lost, r.check()
}

func parseHey(text string) (Report, error) {
	var r Report
	for line := range strings.Lines(text) {
		var err error
		switch f := strings.Fields(line); {
		case len(f) < 2:
		case f[0] == "Error":
			err = errSockets
		case len(f) == 4 && strings.TrimRight(f[0], "%") == "99": // some builds print "99%%"
			r.P99, err = time.ParseDuration(f[2] + "s")
		case len(f) == 3 && f[2] == "responses":
			var status, count int
			_, err = fmt.Sscanf(f[0]+f[1], "[%d]%d", &status, &count)
			r.Requests += count
			if status >= http.StatusBadRequest {
				r.Refused += count
			}
		case f[0] == "Requests/sec:":
			r.PerSecond, err = strconv.ParseFloat(f[1], 64)
		}
		if err != nil {
			return Report{}, err
		}
	}
	if r.Requests >= heyResults {
		return Report{}, fmt.Errorf("only the first %d replies were counted: use a shorter round", heyResults)
	}
	return r, r.check()
}

func (r Report) check() error {
	if r.Requests > 0 && r.Refused >= 0 && r.Refused <= r.Requests && r.P99 > 0 && r.PerSecond > 0 && !math.IsInf(r.PerSecond, 0) {
		return nil
	}
	return errors.New("the report lacks a count of requests, a rate or a 99th percentile")
}
