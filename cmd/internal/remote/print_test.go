package remote

import (
	"strings"
	"testing"

	"seawall/l7/admin"
)

func TestStatusListsTheRanksThatHadRequests(t *testing.T) {
	var out strings.Builder
	err := PrintStatus(&out, admin.Status{
		Ranks:       map[string]admin.Outcomes{"stranger": {Served: 1, Waited: 2, Challenged: 3, Refused: 4}, "crawler": {}, "member": {Served: 9}},
		DryRunRanks: map[string]admin.Outcomes{"returning": {Waited: 5}},
	})
	const want = "RANK SERVED WAITED CHALLENGED REFUSED member 9 0 0 0 stranger 1 2 3 4 " +
		"RANK (DRY RUN) WOULD SERVE WOULD WAIT WOULD CHALLENGE WOULD REFUSE returning 0 5 0 0"
	if got := strings.Join(strings.Fields(out.String()), " "); err != nil || !strings.HasSuffix(got, want) {
		t.Errorf("got the error %v, and:\n%s", err, &out)
	}
}
