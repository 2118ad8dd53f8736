// Package compress is the step that sends text in zstd or gzip.
//
//   - Each piece is sent on as it comes, so a page that is written slowly shows as early as it would plain.
//   - A loop spends a bounded share of its time here, and holds a bounded number of encoders. Beyond either, replies go plain.
//   - A stored reply is compressed once for each coding.
package compress

import (
	"slices"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/valyala/fasthttp"

	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

// storedShare is the part of the cache's size that compressed copies may take on top of it.
const storedShare = 4

// Settings are a policy's terms.
type Settings struct {
	// copies is nil without a cache.
	copies *otter.Cache[copyKey, []byte]
}

type copyKey struct {
	body   uint64
	coding coding
}

// NewSettings returns nil if no route compresses.
func NewSettings(rules *policy.Policy, routes []*screen.Route) *Settings {
	if !slices.ContainsFunc(routes, func(route *screen.Route) bool { return route.Compress }) {
		return nil
	}
	if rules.CacheSize <= 0 {
		return &Settings{}
	}
	const overhead = 128
	return &Settings{otter.Must(&otter.Options[copyKey, []byte]{
		MaximumWeight: uint64(rules.CacheSize/storedShare) + 1,
		Weigher:       func(_ copyKey, body []byte) uint32 { return uint32(len(body)) + overhead },
	})}
}

// step is one request's state. It is reused.
type step struct {
	*Settings
	loop   *Loop
	coding coding
	// head is set until the first piece has passed, which may yet give it a length.
	head    *pipeline.Head
	encoder encoder
	// stored is the copy that is sent in place of a stored reply's body.
	stored []byte
}

// Step returns nil without settings. It comes before the screen, so that its filter sees what response_headers have made of a reply.
func Step(settings *Settings, loop *Loop) pipeline.Step {
	if settings == nil {
		return nil
	}
	s := &step{Settings: settings, loop: loop}
	return func(r *pipeline.Request, rest pipeline.Steps) error {
		defer s.end()
		r.AddHeadFilter(s)
		return rest.Run(r)
	}
}

func (s *step) end() {
	if s.encoder != nil {
		s.loop.release(s.coding, s.encoder)
	}
	s.head, s.encoder, s.stored = nil, nil, nil
}

// FilterHead adds Vary to every reply that could have been compressed, so that a cache further on keeps the forms apart.
func (s *step) FilterHead(r *pipeline.Request, head *pipeline.Head) error {
	if !r.Route.Compress {
		return nil
	}
	if head.Status == fasthttp.StatusNotModified {
		s.restate(r, head)
		return nil
	}
	if !isEligible(head) {
		return nil
	}
	addVary(head)
	s.coding = choose(r.Request)
	if s.coding == identity || head.BodySize == 0 || head.Status == fasthttp.StatusPartialContent ||
		r.StoredBody != 0 && head.BodySize > largestStored || !s.prepare(r) {
		return nil
	}
	s.weakenTag(head)
	head.Drop("content-length", "accept-ranges")
	head.Add("Content-Encoding", codingNames[s.coding])
	head.BodySize, s.head = wire.Chunked, head
	r.AddBodyFilter(s)
	return nil
}

// prepare finds the stored copy, or an encoder.
func (s *step) prepare(r *pipeline.Request) bool {
	if r.StoredBody != 0 && s.copies != nil {
		s.stored, _ = s.copies.GetIfPresent(copyKey{r.StoredBody, s.coding})
	}
	if s.stored == nil {
		s.encoder = s.loop.take(s.coding, r.Conn.Now())
	}
	return s.stored != nil || s.encoder != nil
}

// restate gives a 304 the fields of the reply that the client holds (RFC 9110 §15.4.5).
func (s *step) restate(r *pipeline.Request, head *pipeline.Head) {
	if tag := head.Find("etag"); isStrong(tag) && listsWeakly(r.Named("if-none-match"), tag) {
		addVary(head)
		s.weakenTag(head)
	} else if head.Find("vary") != nil {
		addVary(head) // it replaces the one that a cache has stored
	}
}

// weakenTag is needed as a strong tag promises the very same bytes (RFC 9110 §8.8.1). If-None-Match compares weakly, so it still works.
func (s *step) weakenTag(head *pipeline.Head) {
	if tag := head.Find("etag"); isStrong(tag) {
		s.loop.out = append(append(s.loop.out[:0], "W/"...), tag...)
		head.Drop("etag")
		head.Added = wire.AppendField(head.Added, "ETag", []byte(s.loop.out))
	}
}

// FilterBody returns data that lasts until the loop's next piece.
func (s *step) FilterBody(r *pipeline.Request, piece wire.Piece) (_ wire.Piece, err error) {
	head, isWhole := s.head, s.head != nil && piece.Last && piece.Trailers == nil
	s.head = nil
	if s.stored != nil {
		piece.Data, piece.Lent = s.stored, true
	} else {
		piece.Data, err = s.encode(piece)
		piece.Lent = false
	}
	if err != nil || !isWhole {
		return piece, err
	}
	if s.stored == nil && r.StoredBody != 0 && s.copies != nil {
		piece.Data, piece.Lent = slices.Clone(piece.Data), true
		s.copies.Set(copyKey{r.StoredBody, s.coding}, piece.Data)
	}
	head.BodySize = int64(len(piece.Data))
	head.Added = wire.AppendLength(head.Added, head.BodySize)
	return piece, nil
}

func (s *step) encode(piece wire.Piece) ([]byte, error) {
	if len(piece.Data) == 0 && !piece.Last {
		return nil, nil
	}
	began := time.Now()
	s.loop.clear()
	_, err := s.encoder.Write(piece.Data)
	if err == nil && piece.Last {
		err = s.encoder.Close()
	} else if err == nil {
		err = s.encoder.Flush()
	}
	s.loop.spend(time.Since(began))
	return s.loop.out, err
}
