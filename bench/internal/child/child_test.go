package child

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// shell runs a script, which is ready once it has made the file "ready".
func shell(t *testing.T, script string) (*Process, error) {
	t.Helper()
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir = t.TempDir()
	return Start(t.Context(), cmd, func(context.Context) error {
		_, err := os.Stat(filepath.Join(cmd.Dir, "ready"))
		return err
	})
}

func TestUsageCoversWorkersAndStopEndsThem(t *testing.T) {
	// The leader only waits, and neither it nor its busy worker heeds SIGTERM.
	p, err := shell(t, `trap "" TERM; (: >ready; i=0; while [ $i -lt 50000000 ]; do i=$((i+1)); done) & wait`)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Stop()
	for deadline, spent := time.Now().Add(20*time.Second), time.Duration(0); spent < 50*time.Millisecond; {
		if spent, err = p.CPU(); err != nil || time.Now().After(deadline) {
			t.Fatalf("CPU time %v, error %v", spent, err)
		}
	}
	if m, err := p.Memory(); err != nil || m.Private <= 0 || m.Total < m.Private || m.Peak < m.Resident {
		t.Errorf("memory %+v, error %v", m, err)
	}
	p.Stop()
	if _, err := p.CPU(); err == nil || !strings.Contains(err.Error(), "killed") {
		t.Errorf("after Stop: %v", err)
	}
}

func TestAFailedStartGivesTheLastOutputAndNoSettingIsInherited(t *testing.T) {
	t.Setenv("SEAWALL_REDIS", "inherited")
	_, err := shell(t, `seq 10000; echo "redis=[$SEAWALL_REDIS]"; exit 2`)
	if err == nil || !strings.HasSuffix(err.Error(), "10000\nredis=[]") || len(err.Error()) > 2*tailSize {
		t.Errorf("got %v", err)
	}
}

func FuzzSizeField(f *testing.F) {
	const sample = "Pss_Anon:  4 kB\nPss:\t  12 kB\n"
	if size, ok := sizeField(sample, "Pss"); !ok || size != 12<<10 {
		f.Errorf("got %d, %v", size, ok)
	}
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		if size, ok := sizeField(text, "Pss"); ok && (size < 0 || !strings.Contains(text, "Pss:")) {
			t.Errorf("found %d in %q", size, text)
		}
	})
}
