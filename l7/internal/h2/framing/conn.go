package framing

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"golang.org/x/net/http2/hpack"

	"seawall/netedge"
)

const (
	// batchSize is how much output a connection gathers before its streams must wait.
	batchSize = 64 << 10
	// KeptBuffer is the largest buffer that is kept for reuse.
	KeptBuffer = 4 << 10

	settingSize          = 6
	settingEnablePush    = 2
	settingMaxStreams    = 3
	settingInitialWindow = 4
	settingMaxFrameSize  = 5
	settingMaxListSize   = 6
)

// Limits are what one end allows its peer.
type Limits struct {
	// Streams is 0 at a client, which allows no push.
	Streams, StreamWindow, ConnectionWindow int
	// Block caps the encoded size of a header block.
	Block int
	// KeptInput is the largest buffer that a stream keeps once it has been read.
	KeptInput int
}

// Conn is one end of a connection.
type Conn struct {
	// Task is the coroutine that reads and writes the socket; nil once it has ended.
	Task *netedge.Conn
	// Streams are in the order of their ids.
	Streams []*Stream
	// Block is the header block that is being received.
	Block Block
	// Greeted is set once the peer's SETTINGS have come.
	Greeted bool
	// PeerStreams is how many streams the peer allows at once, and PeerListSize how large a head or trailers.
	PeerStreams, PeerListSize int

	limits  Limits
	decoder *hpack.Decoder
	// preface is what the peer has yet to send before its frames.
	preface string
	// partial is the start of a frame; output is what the socket has not taken.
	partial, output []byte
	// flushes counts the changes to the start of output, after which places in it are void.
	flushes   int
	tableShut bool

	// blocked are the streams that wait for room to send; dataFrames orders their turns.
	blocked    []*Stream
	dataFrames uint64

	sendWindow, initialWindow int
	// receiveWindow is what the peer may still send; consumed has been read and not yet granted again.
	receiveWindow, consumed int
}

// Start queues our greeting. The fields of each header block go to emit.
func (c *Conn) Start(task *netedge.Conn, limits Limits, emit func(hpack.HeaderField)) {
	const decoderTable = 4096
	*c = Conn{
		Task: task, limits: limits, decoder: hpack.NewDecoder(decoderTable, emit), preface: Preface,
		PeerStreams: math.MaxInt32, PeerListSize: math.MaxInt32,
		sendWindow: defaultWindow, initialWindow: defaultWindow, receiveWindow: limits.ConnectionWindow,
	}
	c.decoder.SetMaxStringLength(limits.Block)
	streamSetting := uint16(settingMaxStreams)
	if limits.Streams == 0 {
		c.output, c.preface, streamSetting = []byte(Preface), "", settingEnablePush
	}
	c.output = appendHeader(c.output, Settings, 0, 0, 2*settingSize)
	c.output = appendSetting(appendSetting(c.output, streamSetting, limits.Streams), settingInitialWindow, limits.StreamWindow)
	c.Send(WindowUpdate, 0, uint32(limits.ConnectionWindow-defaultWindow))
}

func appendSetting(dst []byte, id uint16, value int) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(dst, id), uint32(value))
}

// Send queues a frame whose payload is numbers.
func (c *Conn) Send(kind Kind, stream uint32, words ...uint32) {
	c.output = appendHeader(c.output, kind, 0, stream, 4*len(words))
	for _, word := range words {
		c.output = binary.BigEndian.AppendUint32(c.output, word)
	}
	c.Wake()
}

// Wake has the task look at the connection again.
func (c *Conn) Wake() {
	if c.Task != nil {
		c.Task.Signal()
	}
}

// Unsent reports whether output is waiting for the socket.
func (c *Conn) Unsent() bool { return len(c.output) > 0 }

// Clogged reports whether so much is unsent that nothing more is read, as that could ask for more.
func (c *Conn) Clogged() bool { return len(c.output) > 2*batchSize }

// Shrink gives back the buffer of a connection that is idle.
func (c *Conn) Shrink() {
	if cap(c.output) > KeptBuffer && len(c.output) == 0 {
		c.output = nil
	}
}

// Socket is a [netedge.Socket], or a [netedge.Conn] with its buffered bytes.
type Socket interface {
	Read(p []byte) (int, error)
	Send(p []byte) (int, error)
}

// Receive reads once, and passes each whole frame to handle.
func (c *Conn) Receive(socket Socket, handle func(Frame) error) (moved bool, err error) {
	if c.Clogged() {
		return false, nil
	}
	buffer := c.Task.Scratch()
	held := copy(buffer, c.partial)
	n, err := socket.Read(buffer[held:])
	if errors.Is(err, netedge.ErrAgain) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	rest, err := c.handleFrames(buffer[:held+n], handle)
	c.partial = append(c.partial[:0], rest...)
	if len(rest) == 0 {
		c.partial = nil
	}
	c.unblock()
	return true, err
}

func (c *Conn) handleFrames(data []byte, handle func(Frame) error) (rest []byte, err error) {
	n := min(len(data), len(c.preface))
	if string(data[:n]) != c.preface[:n] {
		return nil, ProtocolError
	}
	data, c.preface = data[n:], c.preface[n:]
	for {
		f, rest, whole, err := cut(data)
		if !whole {
			return rest, err
		}
		if !c.mayComeNext(f) {
			return nil, ProtocolError
		}
		if err = f.check(); err != nil {
			return nil, err
		}
		c.Greeted = true
		if err = handle(f); err != nil {
			return nil, err
		}
		data = rest
	}
}

func (c *Conn) mayComeNext(f Frame) bool {
	switch {
	case !c.Greeted:
		return f.Kind == Settings && !f.IsAck()
	case c.Block.Stream != 0:
		return f.Kind == Continuation && f.Stream == c.Block.Stream
	}
	return f.Kind != Continuation
}

// Flush sends what the socket takes.
func (c *Conn) Flush(socket Socket) (moved bool, err error) {
	if len(c.output) == 0 {
		return false, nil
	}
	n, err := socket.Send(c.output)
	if n > 0 {
		c.output = append(c.output[:0], c.output[n:]...)
		c.flushes++
		c.unblock()
	}
	return n > 0, err
}

// unblock lets the waiting streams try again, first the one that has not sent for longest, so that a
// large body cannot keep the connection to itself.
func (c *Conn) unblock() {
	if len(c.blocked) == 0 || len(c.output) >= batchSize || c.sendWindow <= 0 {
		return
	}
	slices.SortFunc(c.blocked, func(a, b *Stream) int { return cmp.Or(cmp.Compare(a.lastTurn, b.lastTurn), cmp.Compare(a.ID, b.ID)) })
	c.blocked = slices.DeleteFunc(c.blocked, func(s *Stream) bool {
		s.blocked = s.window <= 0
		if !s.blocked {
			s.Task.Signal()
		}
		return !s.blocked
	})
}

// Find returns the owner of the stream with that id, or nil.
func (c *Conn) Find(id uint32) any {
	i, found := c.place(id)
	if !found {
		return nil
	}
	return c.Streams[i].Owner
}

func (c *Conn) place(id uint32) (int, bool) {
	return slices.BinarySearchFunc(c.Streams, id, func(s *Stream, id uint32) int { return cmp.Compare(s.ID, id) })
}

// Grant gives consumed bytes back to the connection's window, a quarter of it at a time unless it is low.
func (c *Conn) Grant(n int) {
	c.consumed += n
	if c.consumed >= min(c.limits.ConnectionWindow/4, max(c.receiveWindow, 1)) {
		c.Send(WindowUpdate, 0, uint32(c.consumed))
		c.receiveWindow, c.consumed = c.receiveWindow+c.consumed, 0
	}
}

// ReadData charges a DATA frame to the connection's window, and returns its content. The window comes
// back through [Stream.Accept] or [Conn.Grant].
func (c *Conn) ReadData(f Frame) ([]byte, error) {
	c.receiveWindow -= len(f.Payload)
	if c.receiveWindow < 0 {
		return nil, FlowControlError
	}
	return f.content()
}

// Control acts on SETTINGS, PING and the connection's WINDOW_UPDATE, and ignores other kinds.
func (c *Conn) Control(f Frame) error {
	switch {
	case f.Kind == WindowUpdate:
		c.sendWindow += f.Increment()
		if c.sendWindow > MaxWindow {
			return FlowControlError
		}
	case f.Kind == Settings && !f.IsAck():
		return c.applySettings(f.Payload)
	case f.Kind == Ping && !f.IsAck():
		c.output = append(appendHeader(c.output, Ping, acknowledge, 0, len(f.Payload)), f.Payload...)
	}
	return nil
}

func (c *Conn) applySettings(settings []byte) error {
	const maxSettings, largestFrame = 32, 1<<24 - 1
	if len(settings) > maxSettings*settingSize {
		return EnhanceYourCalm
	}
	window := c.initialWindow
	for ; len(settings) > 0; settings = settings[settingSize:] {
		switch id, value := binary.BigEndian.Uint16(settings), int(binary.BigEndian.Uint32(settings[2:])); {
		case id == settingEnablePush && (value > 1 || value == 1 && c.limits.Streams == 0),
			id == settingMaxFrameSize && (value < MaxFrameSize || value > largestFrame):
			return ProtocolError
		case id == settingInitialWindow && value > MaxWindow:
			return FlowControlError
		case id == settingInitialWindow:
			window = value
		case id == settingMaxStreams:
			c.PeerStreams = value
		case id == settingMaxListSize:
			c.PeerListSize = value
		}
	}
	for _, s := range c.Streams {
		if !s.Widen(window - c.initialWindow) {
			return FlowControlError
		}
	}
	c.initialWindow = window
	c.output = appendHeader(c.output, Settings, acknowledge, 0, 0)
	return nil
}
