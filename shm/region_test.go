package shm

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func options(t *testing.T) (Options, *bytes.Buffer) {
	log := new(bytes.Buffer)
	return Options{Path: filepath.Join(t.TempDir(), "table"), Version: 1, Size: 8192, Log: slog.New(slog.NewTextHandler(log, nil))}, log
}

func open(t *testing.T, o Options) *Region {
	t.Helper()
	r, err := Open(o)
	must(t, err)
	t.Cleanup(func() { r.Close() })
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func reaped(r *Region) (columns []int) {
	r.Reap(func(column int) { columns = append(columns, column) })
	return columns
}

func overwrite(path string, at int64, b []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.WriteAt(b, at)
	return err
}

func TestBodySeedAndClockOutliveTheAttachment(t *testing.T) {
	o, log := options(t)
	first := open(t, o)
	first.Body()[8191] = 7
	before := first.Now()
	must(t, first.Close())
	first.Body()[8191] = 9 // a straggler

	second := open(t, o)
	if second.Body()[8191] != 7 || second.Seed() != first.Seed() || second.NodeID() != first.NodeID() {
		t.Error("the second attachment sees another file")
	}
	if now := second.Now(); now < before || time.Since(time.Unix(0, now)).Abs() > time.Minute {
		t.Errorf("the clock read %d and then %d", before, now)
	}
	info, err := os.Stat(o.Path)
	must(t, err)
	if info.Mode().Perm() != 0o600 || log.Len() > 0 {
		t.Errorf("mode %v, log %q", info.Mode(), log)
	}
}

func TestColumnsAreTakenAndReaped(t *testing.T) {
	o, _ := options(t)
	a, b, c := open(t, o), open(t, o), open(t, o)
	if _, err := Open(o); err == nil || !strings.Contains(err.Error(), "3 processes") {
		t.Errorf("a fourth attachment: %v", err)
	}
	if got := reaped(a); got != nil {
		t.Errorf("reaped the living columns %v", got)
	}
	must(t, b.Close())
	if got := append(reaped(a), reaped(c)...); !slices.Equal(got, []int{b.Column()}) {
		t.Errorf("reaped %v, want column %d once", got, b.Column())
	}
	must(t, a.Close())
	if heir := open(t, o); !slices.Equal(reaped(heir), []int{a.Column()}) || heir.Column() != a.Column() {
		t.Error("the heir of a column did not clear it")
	}
}

func TestSimultaneousStartsShareOneFile(t *testing.T) {
	o, _ := options(t)
	o.Log = nil
	must(t, os.WriteFile(o.Path, []byte("junk"), 0o600))
	var regions [Columns]*Region
	var errs [Columns]error
	var group sync.WaitGroup
	for i := range regions {
		group.Go(func() { regions[i], errs[i] = Open(o) })
	}
	group.Wait()
	for i, r := range regions {
		must(t, errs[i])
		defer r.Close()
		if r.Seed() != regions[0].Seed() || i > 0 && r.Column() == regions[i-1].Column() {
			t.Errorf("attachment %d has seed %x and column %d", i, r.Seed(), r.Column())
		}
	}
}

func TestDamagedFileIsSetAside(t *testing.T) {
	for cause, damage := range map[string]func(path string) error{
		"no Seawall header": func(path string) error { return os.WriteFile(path, []byte("hello"), 0o600) },
		"checksum":          func(path string) error { return overwrite(path, 24, []byte("new seed")) },
		"version 9":         func(path string) error { return overwrite(path, 8, []byte{9}) },
		"5000 bytes long":   func(path string) error { return os.Truncate(path, 5000) },
		"mode 0666":         func(path string) error { return os.Chmod(path, 0o666) },
	} {
		t.Run(cause, func(t *testing.T) {
			o, log := options(t)
			first := open(t, o)
			first.Body()[0] = 1
			must(t, first.Close())
			must(t, damage(o.Path))
			damaged, err := os.ReadFile(o.Path)
			must(t, err)

			if open(t, o).Body()[0] != 0 || !strings.Contains(log.String(), cause) {
				t.Errorf("the body was kept, or the warning lacks the cause: %s", log)
			}
			if aside, err := os.ReadFile(o.Path + ".damaged"); err != nil || !bytes.Equal(aside, damaged) {
				t.Errorf("the file was not kept: %v", err)
			}
		})
	}
}

func TestAnotherSizeLeavesTheOldProcessItsFile(t *testing.T) {
	o, log := options(t)
	old := open(t, o)
	old.Body()[8191] = 1
	o.Size = 4096
	fresh := open(t, o)
	old.Body()[0] = 1
	if len(fresh.Body()) != 4096 || fresh.Body()[0] != 0 || old.Body()[8191] != 1 || !strings.Contains(log.String(), "another version or size") {
		t.Errorf("the two attachments are not apart; log: %s", log)
	}
}

func TestClockIsSetAgainAfterABoot(t *testing.T) {
	o, _ := options(t)
	first := open(t, o)
	first.Body()[0] = 1
	must(t, first.Close())
	h := first.header
	h.BootID++
	h.ClockOffset -= int64(24 * time.Hour)
	must(t, overwrite(o.Path, 0, h.encode()))
	second := open(t, o)
	if off := time.Since(time.Unix(0, second.Now())); off.Abs() > time.Minute || second.Body()[0] != 1 {
		t.Errorf("the clock is %v off, or the body was lost", off)
	}
}

func TestUntrustedPathsAreErrors(t *testing.T) {
	for cause, plant := range map[string]func(path, other string) error{
		"symbolic link":      func(path, other string) error { return os.Symlink(other, path) },
		"hard link":          func(path, other string) error { return os.Link(other, path) },
		"not a regular file": func(path, _ string) error { return unix.Mkfifo(path, 0o600) },
		"is a directory":     func(path, _ string) error { return os.Mkdir(path, 0o700) },
		"belongs to user 1": func(path, _ string) error {
			if err := os.WriteFile(path, nil, 0o600); err != nil {
				return err
			}
			return os.Chown(path, 1, 1)
		},
	} {
		t.Run(cause, func(t *testing.T) {
			o, _ := options(t)
			other := o.Path + ".other"
			must(t, os.WriteFile(other, []byte("precious"), 0o600))
			err := plant(o.Path, other)
			if os.IsPermission(err) {
				t.Skip("only root can give a file away")
			}
			must(t, err)
			if _, err := Open(o); err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), o.Path) {
				t.Errorf("got %v", err)
			}
			if content, _ := os.ReadFile(other); string(content) != "precious" {
				t.Errorf("the other file now holds %q", content)
			}
		})
	}
}

func FuzzHeader(f *testing.F) {
	o := Options{Version: 1, Size: 4096}
	f.Add(newHeader(o).encode(), int64(headerSize+o.Size))
	f.Add([]byte(magic), int64(8))
	f.Fuzz(func(t *testing.T, b []byte, size int64) {
		h, err := decodeHeader(b, size, o)
		if err == nil && (!bytes.HasPrefix(b, h.encode()) || size != int64(headerSize+o.Size)) {
			t.Errorf("accepted %x in a file of %d bytes", b, size)
		}
	})
}

func TestTouchedCoversWhatAnyProcessWroteAndLittleElse(t *testing.T) {
	o, _ := options(t)
	o.Size = 16 << 20
	writer, reader := open(t, o), open(t, o)
	written := []int{0, 5<<20 + 7, o.Size - 1}
	for _, at := range written {
		writer.Body()[at] = 1
	}
	found, size := 0, 0
	for start, end := range reader.Touched {
		found, size = found+bytes.Count(reader.Body()[start:end], []byte{1}), size+end-start
	}
	if found != len(written) || size > o.Size/2 {
		t.Errorf("%d of %d bytes are within the %d that count as touched", found, len(written), size)
	}
	o.Path = ""
	for start, end := range open(t, o).Touched {
		size = end - start
	}
	if size != o.Size {
		t.Errorf("of private memory, %d bytes count as touched", size)
	}
}
