package store

import (
	"io"
	"testing"
	"time"

	"seawall/bench/internal/loopback"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestALostReplyWasAppliedAndARestartForgetsIt(t *testing.T) {
	ctx := t.Context()
	server, err := Start(ctx, t.TempDir())
	must(t, err)
	defer server.Close()
	relay, err := server.StartRelay(ctx)
	must(t, err)
	defer relay.Close()
	conn, err := loopback.Client{}.Dial(ctx, relay.port)
	must(t, err)
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(10*time.Second)))

	relay.Lose(2)
	for _, want := range []string{":1\r\n", ""} {
		_, err := io.WriteString(conn, "EVAL \"return redis.call('INCR', 'n')\" 0\r\n")
		must(t, err)
		if got, _ := io.ReadAll(io.LimitReader(conn, 4)); string(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	work, err := server.Work(ctx)
	must(t, err)
	if !server.says(ctx, "2", "GET", "n") || relay.Lost() != 1 || work.Scripts != 2 || work.Commands < 4 {
		t.Errorf("want two scripts run and one reply lost: %+v, %d lost", work, relay.Lost())
	}
	must(t, server.Kill())
	must(t, server.Restart(ctx))
	if !server.says(ctx, "0", "DBSIZE") {
		t.Error("the server did not come back empty")
	}
}
