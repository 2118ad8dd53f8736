package policy

import "seawall/netedge"

// Members says how the application's signed-in users are told from strangers. It needs Check, Header or both.
type Members struct {
	// Cookies holds patterns for the names of the application's session cookies.
	Cookies []string
	// Check is a target that answers 2xx only to a signed-in session.
	Check string
	// With holds patterns for other cookies that Check needs beside a session's. They must sign nobody in by themselves.
	With []string
	// Header is a field in which any reply may say that the session is signed in. It is never passed on.
	Header string
}

// Crawler is a search engine, and how a request that bears its name is verified. Any one way is enough.
type Crawler struct {
	// Agents holds patterns for its User-Agent, in any letter case.
	Agents    []string
	Addresses *netedge.AddrSet
	// AddressesURL is where its owner publishes its ranges.
	AddressesURL string
	// Domains are those under which its addresses have their names.
	Domains []string
}
