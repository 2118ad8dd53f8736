package screen

import (
	"strings"
	"testing"
)

func TestReasonsKeepTheNumbersThatReferencesHold(t *testing.T) {
	const released = "malformed denied slow_header slow_body size header_size rate joint upstream_error upstream_timeout overload banned " +
		"bad_signature missing_key concurrency credits redis_down ledger_down challenge no_route password"
	for i, name := range strings.Fields(released) {
		if got := Reason(i + 1).String(); got != name {
			t.Errorf("reason %d is %s, want %s", i+1, got, name)
		}
	}
}
