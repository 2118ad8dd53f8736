package sinking

import (
	"math"
	"sync"
	"testing"
	"time"
)

func TestStepsAreQuarterOctaves(t *testing.T) {
	for delay := 4 * time.Millisecond; delay < 5*time.Minute; delay += delay/50 + time.Millisecond {
		delay = delay.Truncate(time.Millisecond)
		if got := stepOf(2*delay) - stepOf(delay); got != stepsPerOctave {
			t.Fatalf("twice %v is %d steps more", delay, got)
		}
	}
	if stepOf(-1) != 0 || stepOf(math.MaxInt64) != steps-1 {
		t.Error("a delay falls outside the steps")
	}
}

func TestLoopsCountWhileAnotherTicks(t *testing.T) {
	w := New(4)
	request := func(loop int) {
		w.Sent(loop)
		w.Ended(loop, true, time.Millisecond)
	}
	var loops sync.WaitGroup
	for loop := range 4 {
		loops.Go(func() {
			for range 1000 {
				request(loop)
			}
		})
	}
	w.Tick(1e9)
	loops.Wait()
	if total := w.total(); total.sent != 4000 || total.ended() != 4000 {
		t.Errorf("counted %d sent and %d ended", total.sent, total.ended())
	}
	if n := testing.AllocsPerRun(100, func() { request(0) }); n > 0 {
		t.Errorf("a request allocates %v times", n)
	}
}

func BenchmarkRequest(b *testing.B) {
	w := New(1)
	for b.Loop() {
		w.Sent(0)
		w.Ended(0, true, 5*time.Millisecond)
	}
}
