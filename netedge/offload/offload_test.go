package offload

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestWorkersAndQueueAreBounded(t *testing.T) {
	pool, release := Pool{Workers: 3, Queue: 5}, make(chan struct{})
	var started atomic.Int32
	ended, taken := make(chan struct{}), 0
	for range 100 {
		if pool.Submit(func() { started.Add(1); <-release; ended <- struct{}{} }) {
			taken++
		}
	}
	if taken != 8 || pool.Waiting() != 5 || started.Load() > 3 {
		t.Errorf("%d jobs were taken, %d wait and %d have started", taken, pool.Waiting(), started.Load())
	}
	close(release)
	for range taken {
		<-ended
	}
}

func TestOneWorkerKeepsTheOrderAndFinishFitsAFullQueue(t *testing.T) {
	pool, release := Pool{Workers: 1, Queue: 3}, make(chan struct{})
	var order []int
	done := make(chan struct{})
	pool.Submit(func() { <-release })
	for i := range 10 {
		pool.Submit(func() { order = append(order, i) })
	}
	if pool.Finish(func() { close(done) }, time.Millisecond) {
		t.Error("the last job overtook a stuck one")
	}
	close(release)
	<-done
	if !slices.Equal(order, []int{0, 1, 2}) || !pool.Finish(func() {}, time.Minute) {
		t.Errorf("the jobs ran as %v", order)
	}
}
