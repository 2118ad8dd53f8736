package chain

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAListIsLikeASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var list List[int]
	var links [8]Link[int]
	var model []int
	for range 5000 {
		item := random.IntN(len(links))
		if at := slices.Index(model, item); at >= 0 {
			list.Remove(&links[item])
			model = slices.Delete(model, at, at+1)
		} else {
			links[item].Item = item
			list.Add(&links[item])
			model = append(model, item)
		}
		var forward, backward []int
		for l := list.Oldest(); l != nil; l = l.Newer() {
			forward = append(forward, l.Item)
		}
		for l := list.Newest(); l != nil; l = l.Older() {
			backward = slices.Insert(backward, 0, l.Item)
		}
		if !slices.Equal(forward, model) || !slices.Equal(backward, model) {
			t.Fatalf("it reads %v and %v, want %v", forward, backward, model)
		}
	}
}
