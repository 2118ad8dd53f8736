package main

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestAFullSpoolDiskRefusesClearlyAndRecovers(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	onSmallDisk := []string{"--user", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=1m spool "$0" && exec "$@"`, dir}
	if out, err := command(t.Context(), "unshare", append(onSmallDisk, "true")...).CombinedOutput(); err != nil {
		t.Skipf("this user may not mount a small disk in a namespace of its own: %v: %s", err, out)
	}
	download := strings.Repeat("0123456789abcde", 1<<20)
	upstream := site(t, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); len(body) > 0 {
			_, _ = w.Write(body)
		} else {
			_, _ = io.WriteString(w, download)
		}
	})
	p := spawn(t, "unshare", append(onSmallDisk, binary, "--listen", "127.0.0.1:0", "--upstream", upstream, "--spool-dir", dir, "--shm", "off")...).listening()

	refused := alice.send(p.addr, http.MethodPost, "/", download[:2<<20])
	refused.want(t, http.StatusServiceUnavailable, `"reason":"overload"`)
	if refused.header.Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
	wantParts(t, p.await("refused.*overload.*"), "--spool-dir", "no space left on device")
	if got := bob.get(p.addr); got.body != download {
		t.Errorf("a reply larger than the disk came as %d bytes, with status %d", len(got.body), got.status)
	}
	upload := download[:700<<10]
	if got := alice.send(p.addr, http.MethodPost, "/", upload); got.body != upload {
		t.Errorf("an upload that fits came back as %d bytes, with status %d", len(got.body), got.status)
	}
	p.stop()
}
