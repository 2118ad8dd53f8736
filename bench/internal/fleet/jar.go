package fleet

import (
	"net/http"
	"slices"
	"strings"
	"sync"
)

// jar holds one client's cookies. A nil jar keeps none.
type jar struct {
	mu    sync.Mutex
	pairs []string // each NAME=VALUE
}

func newJar(pairs ...string) *jar { return &jar{pairs: pairs} }

func (j *jar) keep(reply *http.Response) {
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, cookie := range reply.Cookies() {
		prefix := cookie.Name + "="
		j.pairs = slices.DeleteFunc(j.pairs, func(pair string) bool { return strings.HasPrefix(pair, prefix) })
		if cookie.MaxAge >= 0 {
			j.pairs = append(j.pairs, prefix+cookie.Value)
		}
	}
}

func (j *jar) all() []string {
	if j == nil {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.pairs)
}

func (j *jar) value(name string) string {
	for _, pair := range j.all() {
		if value, found := strings.CutPrefix(pair, name+"="); found {
			return value
		}
	}
	return ""
}
