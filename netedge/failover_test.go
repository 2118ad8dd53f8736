package netedge

import (
	"errors"
	"testing"
)

func TestFailoverPassesOverASickServer(t *testing.T) {
	dead, deadListener := openPort(t)
	sick, _ := openPort(t)
	well, _ := openPort(t)
	r := newRig(t, Options{Loops: 1}, Rules{})
	client, upstream := r.connectTo(dead.String(), sick.String(), well.String())
	deadListener.Close()
	upstream.SetHealth(1, errors.New("status 500"))
	for range upstream.Servers() {
		client.reaches("new", well)
	}
}
