package handover

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

// The successors here are shell scripts, which keeps the protocol from drifting: two versions have to agree on it.

func TestTheSuccessorGetsTheFilesAndTheManifest(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	offer := Offer{Ports: []Port{{Name: "listen :80", Files: []*os.File{writer}}}, SharedTable: true}
	successor, err := Start(t.Context(), "/bin/sh", []string{"-c", `printf %s "$SEAWALL_HANDOVER" >&4; printf ready >&3`}, offer)
	offer.Close()
	const want = `{"version":1,"ports":[{"name":"listen :80","fds":[4]}],"shared_table":true}`
	if got, _ := io.ReadAll(reader); err != nil || successor.PID <= 0 || string(got) != want {
		t.Errorf("got process %d, %v and the manifest %s", successor.PID, err, got)
	}
}

func TestFailures(t *testing.T) {
	for script, want := range map[string]string{"printf 'failed: no luck' >&3": "no luck", "exit 3": "exit status 3", "printf rea >&3": "exit status 0"} {
		if _, err := Start(t.Context(), "/bin/sh", []string{"-c", script}, Offer{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", script, err, want)
		}
	}
}

func TestHowASuccessorEndedIsLeftForTheServiceManager(t *testing.T) {
	for end, want := range map[string]string{"exit 0": "<nil>", "exit 3": "exit status 3", "kill -KILL $$": "signal: killed"} {
		successor, err := Start(t.Context(), "/bin/sh", []string{"-c", "printf ready >&3; " + end}, Offer{})
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(<-successor.Ended); got != want {
			t.Errorf("%s: got %s", end, got)
		}
		if pid, err := syscall.Wait4(successor.PID, nil, syscall.WNOHANG, nil); pid != successor.PID {
			t.Errorf("%s: it was reaped already: %v", end, err)
		}
	}
}

func TestASuccessorThatHangsIsKilled(t *testing.T) {
	for _, script := range []string{"exec sleep 600", "exec sleep 600 3>&-"} {
		reader, writer, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		_, err = Start(ctx, "/bin/sh", []string{"-c", script}, Offer{Ports: []Port{{Files: []*os.File{writer}}}})
		if cancel(); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: got %v", script, err)
		}
		writer.Close()
		if err = reader.SetDeadline(time.Now().Add(20 * time.Second)); err == nil {
			_, err = io.ReadAll(reader)
		}
		if reader.Close(); err != nil {
			t.Errorf("%s: it still holds its files: %v", script, err)
		}
	}
}

func FuzzManifest(f *testing.F) {
	f.Add(`{"version":1,"ports":[{"name":"a","fds":[4,5]},{"name":"a","fds":[6]}],"later":1}`)
	f.Add(`{"version":1,"ports":[{"name":"a","fds":[2]}]}`)
	f.Add(`{"version":2}`)
	f.Fuzz(func(t *testing.T, text string) {
		listed, err := parseManifest(text)
		if err != nil {
			return
		}
		owned := map[int]bool{}
		for _, port := range listed.Ports {
			for _, fd := range port.FDs {
				if fd <= answerFD || owned[fd] {
					t.Fatalf("the descriptor %d has two owners", fd)
				}
				owned[fd] = true
			}
		}
		if listed.Version != version {
			t.Fatalf("took version %d", listed.Version)
		}
	})
}
