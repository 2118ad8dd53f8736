package l7_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"seawall/counters"
	"seawall/l7"
	"seawall/l7/policy"
	"seawall/netedge"
)

const (
	largestWindow = 1<<31 - 1
	// modelSteps keeps a session within the server's streams, windows and allowance.
	modelSteps, stepSize = 120, 3
)

// modelStream is a request to an upstream that echoes it, once it is whole.
type modelStream struct {
	body, echoed      []byte
	declared, window  int
	ended, headIsSeen bool
}

// model is a client that knows from RFC 9113 what each of its frames must bring about.
type model struct {
	*framer
	// open are the streams that have not closed, and wasReset those of the others that either end has reset.
	open                  map[uint32]*modelStream
	wasReset              map[uint32]bool
	lastID                uint32
	window, initialWindow int
	settingsDue           int

	// reset and away are the answers that the latest frame needs. With optional, silence is right too.
	reset    map[uint32]http2.ErrCode
	away     []http2.ErrCode
	optional bool
}

func (m *model) step(kind, a, b byte) {
	// Mostly a stream that is open, and otherwise any, even one that has yet to begin.
	id := 2*(uint32(a)%(m.lastID/2+2)) + 1
	if ids := slices.Sorted(maps.Keys(m.open)); a < 240 && len(ids) > 0 {
		id = ids[int(a)%len(ids)]
	}
	switch kind %= 32; {
	case kind < 7, len(m.open) == 0 && a < 240:
		m.begin(a, b)
	case kind < 19:
		m.data(id, bytes.Repeat([]byte{a}, int(b/2)*int(kind-6)*2), b%4 == 1, b%8 == 2)
	case kind < 21:
		m.trailers(id, b%8 != 0)
	case kind < 22:
		m.cancel(id)
	case kind < 25:
		m.widen(id, []int{1, 100, 20000, 70000, largestWindow}[b%5])
	case kind < 27:
		m.widen(0, 1+int(b)*100)
	case kind < 29:
		m.setInitialWindow([]int{0, 1, 1000, 65535, 1 << 20}[b%5])
	case kind < 31:
		_ = m.WritePriority(id, http2.PriorityParam{StreamDep: uint32(b)})
		if uint32(b) == id {
			m.away = []http2.ErrCode{http2.ErrCodeProtocol}
		}
	default:
		m.oddFrame(id, b)
	}
}

func (m *model) begin(a, b byte) {
	id, s := (m.lastID+1)|1+2*uint32(a%8/7), &modelStream{declared: -1, window: m.initialWindow, ended: b%4 == 0}
	fields := h2Head("POST", "/")
	if b%3 == 0 {
		s.declared = 1 + int(a)*8
		fields = append(fields, "content-length", strconv.Itoa(s.declared))
	}
	if b > 250 {
		fields = append(fields, "connection", "close")
	}
	block := m.encode(fields)
	split := int(a) % (2 * len(block))
	_ = m.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: block[:min(split, len(block))], EndStream: s.ended, EndHeaders: split > len(block), PadLength: b % 2})
	if split <= len(block) {
		_ = m.WriteContinuation(id, true, block[split:])
	}
	m.lastID, m.open[id] = id, s
	if b > 250 || s.ended && s.declared > 0 {
		m.fail(id, http2.ErrCodeProtocol)
	}
}

func (m *model) fail(id uint32, code http2.ErrCode) {
	m.reset[id], m.wasReset[id] = code, true
	delete(m.open, id)
}

// isIdle expects the connection's end for a frame on a stream that has not begun.
func (m *model) isIdle(id uint32) bool {
	if id > m.lastID {
		m.away = []http2.ErrCode{http2.ErrCodeProtocol}
	}
	return id > m.lastID
}

func (m *model) data(id uint32, data []byte, ends, padded bool) {
	var padding []byte
	if padded {
		padding = make([]byte, 7)
	}
	_ = m.WriteDataPadded(id, ends, data, padding)
	switch {
	case m.isIdle(id), m.wasReset[id]:
	case m.open[id] == nil:
		m.optional = len(m.wasReset) > 0 // the server need not remember which ones were reset
		m.fail(id, http2.ErrCodeStreamClosed)
	default:
		m.extend(id, data, ends)
	}
}

func (m *model) extend(id uint32, data []byte, ends bool) {
	s := m.open[id]
	size := len(s.body) + len(data)
	switch {
	case s.ended:
		m.fail(id, http2.ErrCodeStreamClosed)
	case s.declared >= 0 && (size > s.declared || ends && size < s.declared):
		m.fail(id, http2.ErrCodeProtocol)
	default:
		s.body, s.ended = append(s.body, data...), ends
	}
}

func (m *model) trailers(id uint32, ends bool) {
	m.framer.open(id, ends, []string{"x-sum", "1"})
	switch s := m.open[id]; {
	case id > m.lastID:
		m.lastID = id
		m.fail(id, http2.ErrCodeProtocol)
	case m.wasReset[id]:
	case s == nil:
		m.away, m.optional = []http2.ErrCode{http2.ErrCodeProtocol, http2.ErrCodeStreamClosed}, len(m.wasReset) > 0
	case !ends && !s.ended:
		m.fail(id, http2.ErrCodeProtocol)
	default:
		m.extend(id, nil, true)
	}
}

func (m *model) cancel(id uint32) {
	_ = m.WriteRSTStream(id, http2.ErrCodeCancel)
	if !m.isIdle(id) && m.open[id] != nil {
		m.wasReset[id] = true
		delete(m.open, id)
	}
}

func (m *model) widen(id uint32, by int) {
	_ = m.WriteWindowUpdate(id, uint32(by))
	switch s := m.open[id]; {
	case id == 0:
		m.window += by
	case m.isIdle(id), s == nil:
	case s.window+by > largestWindow:
		m.fail(id, http2.ErrCodeFlowControl)
	default:
		s.window += by
	}
}

func (m *model) setInitialWindow(size int) {
	_ = m.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: uint32(size)})
	for _, s := range m.open {
		s.window += size - m.initialWindow
		if s.window > largestWindow {
			m.away = []http2.ErrCode{http2.ErrCodeFlowControl}
		}
	}
	m.initialWindow = size
	m.settingsDue++
}

// oddFrame sends three bytes as a frame of a kind that they do not fit, or of an unknown kind.
func (m *model) oddFrame(id uint32, b byte) {
	kind := http2.FrameType(2 + b%32)
	_ = m.WriteRawFrame(kind, 0, id, []byte{0, 0, 1})
	if kind <= http2.FrameContinuation {
		m.away = []http2.ErrCode{http2.ErrCodeProtocol, http2.ErrCodeFrameSize}
	}
}

// owed reports whether the server has something to send that the windows allow.
func (m *model) owed() bool {
	for _, s := range m.open {
		if s.ended && (!s.headIsSeen || len(s.echoed) == len(s.body) || s.window > 0 && m.window > 0) {
			return true
		}
	}
	return false
}

// settle reads what is owed, and then up to the answer to a PING. It reports whether the connection lives.
func (m *model) settle() (lives bool) {
	for pinged := false; ; {
		if !pinged && (m.away != nil || !m.owed()) {
			_, pinged = m.WritePing(false, [8]byte{}), true
		}
		frame, err := m.ReadFrame()
		must(m.t, err)
		switch frame := frame.(type) {
		case *http2.GoAwayFrame:
			if !slices.Contains(m.away, frame.ErrCode) {
				m.t.Fatalf("the connection ends with %v, want %v", frame.ErrCode, m.away)
			}
			return false
		case *http2.PingFrame:
			if !m.optional && (len(m.reset) > 0 || m.away != nil) || m.settingsDue != 0 {
				m.t.Fatalf("missing: resets %v, GOAWAY %v, %d acknowledgements", m.reset, m.away, m.settingsDue)
			}
			m.reset, m.away, m.optional = map[uint32]http2.ErrCode{}, nil, false
			return true
		default:
			m.check(frame)
		}
	}
}

func (m *model) check(frame http2.Frame) {
	id := frame.Header().StreamID
	s, right, ends := m.open[id], true, false
	switch frame := frame.(type) {
	case *http2.SettingsFrame:
		if frame.IsAck() {
			m.settingsDue--
		}
	case *http2.RSTStreamFrame:
		code, due := m.reset[id]
		right = due && code == frame.ErrCode
		delete(m.reset, id)
	case *http2.MetaHeadersFrame:
		right, ends = s != nil && s.ended && !s.headIsSeen && frame.PseudoValue("status") == "200", frame.StreamEnded()
		if right {
			s.headIsSeen = true
		}
	case *http2.DataFrame:
		size := len(frame.Data())
		right, ends = s != nil && s.headIsSeen && (size == 0 || size <= min(s.window, m.window)), frame.StreamEnded()
		if right {
			s.echoed, s.window, m.window = append(s.echoed, frame.Data()...), s.window-size, m.window-size
		}
	}
	if !right || ends && !bytes.Equal(s.echoed, s.body) {
		m.t.Fatalf("%v does not fit the stream %+v", frame, s)
	}
	if ends {
		delete(m.open, id)
	}
}

// FuzzHTTP2Session plays a script of frames, right and wrong, through the whole proxy to an HTTP/2 upstream.
func FuzzHTTP2Session(f *testing.F) {
	for seed := range byte(150) {
		script := make([]byte, modelSteps*stepSize)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(script)
		f.Add(script)
	}
	edge, address, events := startForFuzzing(f)
	f.Fuzz(func(t *testing.T, script []byte) {
		conn, err := net.Dial("tcp", address)
		must(t, err)
		defer conn.Close()
		must(t, conn.(*net.TCPConn).SetLinger(0))
		must(t, conn.SetDeadline(time.Now().Add(patience)))
		_, err = io.WriteString(conn, http2.ClientPreface)
		must(t, err)
		m := &model{
			framer: newFramer(t, conn), window: 65535,
			open: map[uint32]*modelStream{}, wasReset: map[uint32]bool{}, reset: map[uint32]http2.ErrCode{},
		}
		m.setInitialWindow(65535)
		for script = script[:min(len(script), modelSteps*stepSize)]; m.settle() && len(script) >= stepSize; script = script[stepSize:] {
			m.step(script[0], script[1], script[2])
		}
		conn.Close()
		(&site{t: t, edge: edge}).until("no stream is left", func(c netedge.Census) bool { return c.Streams+c.Serving == 0 })
		if strings.Contains(events.String(), "crashed") {
			t.Fatal(events.String())
		}
	})
}

// startForFuzzing runs one proxy without limits for all inputs.
func startForFuzzing(f *testing.F) (edge *netedge.Edge, address string, events *lockedBuffer) {
	check := func(err error) {
		if err != nil {
			f.Fatal(err)
		}
	}
	events = new(lockedBuffer)
	log := slog.New(slog.NewTextHandler(events, &slog.HandlerOptions{Level: slog.LevelError}))
	table, err := counters.Open(counters.Options{MaxKeys: 1000, Log: log})
	check(err)
	edge, err = netedge.Start(netedge.Options{Table: table, Log: log, Loops: 1})
	check(err)
	proxy := l7.New(l7.Options{Edge: edge, Table: table, Log: log})
	f.Cleanup(func() {
		edge.Shutdown(context.Background())
		proxy.Close()
		check(table.Close())
	})
	check(proxy.Apply(&policy.Policy{
		Upstreams: map[string]netedge.UpstreamOptions{"default": {Servers: []string{serveH2C(f, echo)}, HTTP2: true}},
		Default:   policy.Route{Upstream: "default"}, IPv6Prefix: 64, SpoolSize: 1 << 30, SpoolDir: f.TempDir(),
	}))
	listener, err := edge.Listen("127.0.0.1:0", netedge.Rules{Protocol: proxy, IPv6Prefix: 64})
	check(err)
	return edge, listener.Addr().String(), events
}
