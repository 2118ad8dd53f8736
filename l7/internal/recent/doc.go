// Package recent keeps a sample of the last minutes' requests, in fixed memory. Groups, previews and suggested rules are all
// worked out from it when somebody asks, so a request that is not sampled costs one addition.
//
//   - Each request in the sample has a weight: the number of requests that it stands for. Sums of weights are exact
//     while everything fits, and unbiased beyond that.
//   - Members, returning visitors and crawlers have room of their own, so no flood of strangers hides them.
//   - No cookie or credential is kept. A query is kept for matchers, and no method returns it.
//   - The package reads no clock.
package recent
