package spool

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"seawall/netedge/offload"
)

// inPool blocks where a loop would suspend. It calls meanwhile, if set, as another request would run.
type inPool struct{ meanwhile func() }

func (p inPool) Offload(pool *offload.Pool, work func()) error {
	done := make(chan struct{})
	if !pool.Submit(func() { work(); close(done) }) {
		return errors.New("the pool is full")
	}
	if <-done; p.meanwhile != nil {
		p.meanwhile()
	}
	return nil
}

func TestOnlyTheDiskIsWaitedFor(t *testing.T) {
	var store Store
	if err := store.Configure(t.TempDir(), 0); err != nil {
		t.Fatal(err)
	}
	var queue Queue
	defer queue.Reset()
	waits, scratch, text := 0, make([]byte, 4*memorySize), bytes.Repeat([]byte("text"), memorySize)
	queue.Use(&store, 0, inPool{func() { waits++; clear(scratch) }})
	queue.Append(text[:memorySize])
	if err := queue.Room(); err != nil || waits != 0 {
		t.Fatalf("a small queue waited %d times: %v", waits, err)
	}
	queue.Append(text[memorySize:])
	if err := queue.Room(); err != nil || waits != 1 || cap(queue.memory) > memorySize {
		t.Fatalf("spilling waited %d times, and left %d bytes of memory: %v", waits, cap(queue.memory), err)
	}
	if err := errors.Join(unix.Fsync(queue.fd), unix.Fadvise(queue.fd, 0, 0, unix.FADV_DONTNEED)); err != nil {
		t.Fatal(err)
	}
	if piece, err := queue.Peek(scratch); err != nil || len(piece) == 0 || !bytes.HasPrefix(text, piece) {
		t.Fatalf("outside the page cache, %d wrong bytes were read: %v", len(piece), err)
	}
}

func TestQueueAgreesWithABuffer(t *testing.T) {
	source := make([]byte, 200<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(source)
	for seed := range uint64(30) {
		random, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
		budget := []int64{0, 50 << 10, 1 << 20}[seed%3]
		var store Store
		if err := store.Configure(dir, budget); err != nil {
			t.Fatal(err)
		}
		var queue Queue
		var model bytes.Buffer
		queue.Use(&store, []int64{0, 70001}[seed%2], inPool{})
		for range 300 {
			size := 1 + random.IntN(1<<random.IntN(18))
			switch buffer := make([]byte, size); random.IntN(3) {
			case 0:
				if queue.Room() == nil {
					data := source[random.IntN(1000):][:size]
					queue.Append(data)
					model.Write(data)
				}
			case 1:
				piece, err := queue.Peek(buffer)
				if piece = piece[:min(len(piece), size)]; err != nil || (len(piece) == 0) != (model.Len() == 0) || !bytes.Equal(piece, model.Next(len(piece))) {
					t.Fatalf("seed %d: Peek is wrong (%v)", seed, err)
				}
				queue.Advance(len(piece))
			default:
				offset := random.IntN(model.Len() + 1)
				want := model.Bytes()[offset:min(offset+size, model.Len())]
				if n, err := queue.ReadAt(buffer, int64(offset)); !bytes.Equal(buffer[:n], want) || errors.Is(err, io.EOF) != (n < size) {
					t.Fatalf("seed %d: ReadAt is wrong (%v)", seed, err)
				}
			}
			if queue.Len() != int64(model.Len()) || budget > 0 && store.Used() > budget || len(queue.memory)-queue.taken > memorySize+128<<10 {
				t.Fatalf("seed %d: holds %d of %d bytes, %d on disk", seed, queue.Len(), model.Len(), store.Used())
			}
		}
		if names, _ := os.ReadDir(dir); len(names) != 0 {
			t.Fatal("the file has a name")
		}
		if queue.Reset(); store.Used() != 0 {
			t.Fatalf("seed %d: %d bytes stay reserved", seed, store.Used())
		}
	}
}

func TestFolderThatCannotBeUsed(t *testing.T) {
	var store Store
	dir := filepath.Join(t.TempDir(), "spool")
	if err := store.Configure(dir, 0); err == nil || !strings.Contains(err.Error(), "--spool-dir") {
		t.Fatalf("a missing folder gives %v", err)
	}
	if err := errors.Join(os.Mkdir(dir, 0o700), store.Configure(dir, 0), os.Remove(dir)); err != nil {
		t.Fatal(err)
	}
	var queue Queue
	queue.Use(&store, 0, inPool{})
	queue.Append(make([]byte, 2*memorySize))
	if !Starved(queue.Room()) || queue.Len() != 2*memorySize || queue.OnDisk() || store.Fault() == nil {
		t.Fatalf("after the folder has gone: %v, %d bytes held", queue.Room(), queue.Len())
	}
}
